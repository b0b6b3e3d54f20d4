//! Finds the ranks at fault in a round, and builds the same verdict on all. Knows nothing of MPI.
//!
//! It is a series of all-reduces over the round's own channels, so it goes on in any wait and never
//! meets another call. Each takes the least of a few words, and a rank with nothing to say gives
//! `NOTHING`, which makes that a broadcast too.

use std::sync::Once;

use super::all_reduce::Partial;
use super::call::{Call, Purpose};
use super::schedule::Merge;
use super::verdict::Verdict;
use crate::error::{Error, ErrorKind, Result, error};
use crate::sys::exit;

const WORDS: usize = 30;
/// The length of each message.
pub(super) const BYTES: usize = WORDS * size_of::<u64>();
const NOTHING: u64 = u64::MAX;

/// What one rank brought to the round.
#[derive(Debug)]
pub(super) struct Witness {
    rank: u64,
    digest: u64,
    place: u64,
    purpose: Purpose,
    /// Completes the sentence "rank 2 ...".
    did: String,
    failure: Option<Error>,
}

impl Witness {
    pub(super) fn new(rank: usize, call: &Call<'_>, failure: Option<Error>) -> Self {
        let (digest, place, purpose) = (call.digest, call.place().into(), call.purpose);
        Self { rank: rank as u64, digest, place, purpose, did: call.to_string(), failure }
    }

    fn rank_if(&self, condition: bool) -> u64 {
        if condition { self.rank } else { NOTHING }
    }

    fn word_of(&self, rank: u64, word: u64) -> u64 {
        if rank == self.rank { word } else { NOTHING }
    }
}

/// What is wrong, with the lowest rank that shows it.
#[derive(Clone, Copy, Debug)]
enum Finding {
    OtherCall(u64),
    BadArgument(u64),
    OtherLine(u64),
}

/// What the all-reduce under way asks.
#[derive(Debug)]
enum Question {
    /// Rank 0's digest and place, and the lowest rank that failed, that is failing, and that follows.
    Opening,
    /// The digest of the rank that is to end the job.
    Speaker(u64),
    /// The lowest ranks whose digest, and whose place, is not rank 0's.
    Dissent { failed: u64 },
    /// The lengths of the message's two halves, and the kind of a failure.
    Lengths(Finding),
    /// The next bytes of the message, whose second half starts at `second`.
    Text { finding: Finding, kind: u64, len: usize, second: usize, message: Vec<u8> },
}

#[derive(Debug)]
pub(super) struct Inquiry {
    witness: Witness,
    strict: bool,
    question: Question,
    words: [u64; WORDS],
}

impl Inquiry {
    pub(super) fn new(witness: Witness, strict: bool) -> Self {
        let words = padded([
            witness.word_of(0, witness.digest),
            witness.word_of(0, witness.place),
            witness.rank_if(witness.failure.is_some()),
            witness.rank_if(witness.purpose == Purpose::Failing),
            witness.rank_if(witness.purpose == Purpose::Following),
        ]);
        Self { witness, strict, question: Question::Opening, words }
    }

    /// Takes in the answer of an all-reduce. Without a verdict, another must follow.
    pub(super) fn conclude(&mut self) -> Option<Verdict> {
        let (witness, answer) = (&self.witness, self.words);
        (self.question, self.words) = match std::mem::replace(&mut self.question, Question::Opening)
        {
            Question::Opening => {
                let [digest, place, failed, failing, following, ..] = answer;
                match if failing == NOTHING { following } else { failing } {
                    NOTHING => {
                        let dissent = [witness.digest != digest, witness.place != place];
                        (
                            Question::Dissent { failed },
                            padded(dissent.map(|it| witness.rank_if(it))),
                        )
                    }
                    rank => {
                        (Question::Speaker(rank), padded([witness.word_of(rank, witness.digest)]))
                    }
                }
            }
            Question::Speaker(rank) => {
                let differs = witness.purpose == Purpose::Failing && witness.digest != answer[0];
                return Some(Verdict::Ending { speaks: rank == witness.rank || differs });
            }
            Question::Dissent { failed } => {
                let finding = match (answer[0], failed) {
                    (NOTHING, NOTHING) => Finding::OtherLine(answer[1]),
                    (NOTHING, rank) => Finding::BadArgument(rank),
                    (rank, _) => Finding::OtherCall(rank),
                };
                let [first, second] =
                    self.halves(finding).map(|it| it.map_or(NOTHING, |it| it.len() as u64));
                let kind = witness.failure.as_ref().map_or(NOTHING, |it| it.kind() as u64);
                (Question::Lengths(finding), padded([first, second, witness.word_of(failed, kind)]))
            }
            Question::Lengths(finding) => {
                let [first, second] = [answer[0], answer[1]].map(|len| len as usize);
                let (kind, len, message) = (answer[2], first + second, Vec::new());
                let words = self.next_bytes(finding, first, 0);
                (Question::Text { finding, kind, len, second: first, message }, words)
            }
            Question::Text { finding, kind, len, second, mut message } => {
                message.extend_from_slice(bytemuck::cast_slice(&answer));
                if let Some(message) = message.get(..len) {
                    return Some(self.verdict(finding, kind, &String::from_utf8_lossy(message)));
                }
                let words = self.next_bytes(finding, second, message.len());
                (Question::Text { finding, kind, len, second, message }, words)
            }
        };
        None
    }

    /// The halves of the message that this rank is to write.
    fn halves(&self, finding: Finding) -> [Option<String>; 2] {
        let Witness { rank: ours, did, failure, .. } = &self.witness;
        let line = |rank: u64| (rank == *ours).then(|| format!("\n  rank {rank} {did}"));
        match finding {
            Finding::OtherCall(rank) | Finding::OtherLine(rank) => [line(0), line(rank)],
            Finding::BadArgument(rank) => {
                [failure.as_ref().filter(|_| rank == *ours).map(Error::to_string), line(rank)]
            }
        }
    }

    /// This rank's part of the message's bytes from `offset` on. The second half starts at `second`.
    fn next_bytes(&self, finding: Finding, second: usize, offset: usize) -> [u64; WORDS] {
        let mut words = [NOTHING; WORDS];
        let out: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
        for (half, start) in self.halves(finding).iter().zip([0, second]) {
            let bytes = half.as_deref().unwrap_or_default().as_bytes();
            let bytes = bytes.iter().skip(offset.saturating_sub(start));
            out.iter_mut()
                .skip(start.saturating_sub(offset))
                .zip(bytes)
                .for_each(|(to, from)| *to = *from);
        }
        words
    }

    fn verdict(&self, finding: Finding, kind: u64, text: &str) -> Verdict {
        let disagreement = |rank: u64, rule: &str| {
            let cause = error(ErrorKind::Disagreement, format!("{rule}, but{text}"));
            Verdict::Refused(cause.naming(&[0, rank as usize]))
        };
        match finding {
            Finding::BadArgument(rank) => Verdict::Refused(
                error(ErrorKind::ALL[kind as usize], text).naming(&[rank as usize]),
            ),
            Finding::OtherCall(rank) => {
                disagreement(rank, "every rank must make the same collective call")
            }
            Finding::OtherLine(rank) if self.strict => disagreement(
                rank,
                "with COMM_STRICT=1 every rank must make a collective call from the same line",
            ),
            Finding::OtherLine(_) => {
                static WARNING: Once = Once::new();
                if self.witness.rank == 0 {
                    WARNING.call_once(|| {
                        exit::print(format_args!(
                            "warning: ranks made one collective call from different lines{text}\n  \
                         If one of them makes a call too many, results are wrong from here on. \
                         COMM_STRICT=1 makes this an error."
                        ))
                    });
                }
                Verdict::Agreed
            }
        }
    }
}

fn padded<const N: usize>(first: [u64; N]) -> [u64; WORDS] {
    std::array::from_fn(|index| first.get(index).copied().unwrap_or(NOTHING))
}

impl Partial for Inquiry {
    fn write(&mut self, _: usize, out: &mut [u8]) -> usize {
        out[..BYTES].copy_from_slice(bytemuck::cast_slice(&self.words));
        BYTES
    }

    fn read(&mut self, _: usize, _: Merge, bytes: &[u8]) -> Result<()> {
        // Two ranks may each fill part of a word of text.
        let is_text = matches!(self.question, Question::Text { .. });
        for (ours, theirs) in self.words.iter_mut().zip(bytes.as_chunks().0) {
            let theirs = u64::from_ne_bytes(*theirs);
            *ours = if is_text { *ours & theirs } else { theirs.min(*ours) };
        }
        Ok(())
    }
}
