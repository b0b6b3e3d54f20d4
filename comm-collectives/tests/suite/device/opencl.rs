//! `OpenClSlice` on a real driver. `.ci/full opencl` installs one, and runs this.

use std::error::Error;
use std::ptr::null_mut;

use comm_collectives::device::opencl3::command_queue::{
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CommandQueue,
};
use comm_collectives::device::opencl3::context::Context;
use comm_collectives::device::opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use comm_collectives::device::opencl3::kernel::{ExecuteKernel, Kernel};
use comm_collectives::device::opencl3::memory::{Buffer, CL_MEM_HOST_NO_ACCESS, CL_MEM_READ_WRITE};
use comm_collectives::device::opencl3::program::Program;
use comm_collectives::device::opencl3::types::CL_BLOCKING;
use comm_collectives::device::{DeviceCalls, OpenClSlice};
use comm_collectives::op::{Named, Sum};
use comm_collectives::{Collectives, Communicator, Complex, ErrorKind};
use comm_core::testing::on_ranks;

use super::{failed, ring};
use crate::refused;

type Amplitude = Complex<f64>;
type Outcome<T> = Result<T, Box<dyn Error>>;

/// Four chunks and a bit.
const LEN: usize = (1 << 18) + 77;

const KERNEL: &str = "
    #pragma OPENCL EXTENSION cl_khr_fp64 : enable
    kernel void fill(global double2 *state, ulong rank) {
        ulong i = get_global_id(0);
        state[i] = (double2)((i * (rank + 3) % 1021) / 1024.0, -(double)(i + rank) / 4096.0);
    }";

/// What the kernel computes. Every sum of these is exact.
fn on_host(rank: usize) -> Vec<Amplitude> {
    let amplitude =
        |i| Complex::new((i * (rank + 3) % 1021) as f64 / 1024.0, -((i + rank) as f64) / 4096.0);
    (0..LEN).map(amplitude).collect()
}

struct Driver {
    context: Context,
    queue: CommandQueue,
    kernel: Kernel,
}

impl Driver {
    fn new(queue_properties: u64) -> Outcome<Self> {
        let devices = get_all_devices(CL_DEVICE_TYPE_ALL)?;
        let device = Device::new(*devices.first().ok_or("there is no OpenCL device")?);
        println!("{}, {}", device.name()?, device.version()?);
        let context = Context::from_device(&device)?;
        let program = Program::create_and_build_from_source(&context, KERNEL, "")?;
        let queue = CommandQueue::create_default(&context, queue_properties)?;
        Ok(Self { queue, kernel: Kernel::create(&program, "fill")?, context })
    }

    /// A rank's state vector, whose kernel may still be running.
    fn state(&self, rank: usize, flags: u64) -> Outcome<Buffer<Amplitude>> {
        // SAFETY: there is no host pointer. The arguments have the kernel's types, and it writes one
        // element for each of the buffer's.
        unsafe {
            let state = Buffer::create(&self.context, flags, LEN, null_mut())?;
            ExecuteKernel::new(&self.kernel)
                .set_arg(&state)
                .set_arg(&(rank as u64))
                .set_global_work_size(LEN)
                .enqueue_nd_range(&self.queue)?;
            Ok(state)
        }
    }

    fn download(&self, state: &Buffer<Amplitude>) -> Outcome<Vec<Amplitude>> {
        let mut host = vec![Amplitude::default(); LEN];
        self.queue.finish()?;
        // SAFETY: both have `LEN` elements, and the call blocks.
        unsafe { self.queue.enqueue_read_buffer(state, CL_BLOCKING, 0, &mut host, &[]) }?;
        Ok(host)
    }
}

fn check(world: &Communicator, driver: &Driver) -> Outcome<()> {
    let (rank, root, queue) = (world.rank(), world.size() - 1, &driver.queue);
    let (ours, [before, after]) = (on_host(rank), ring(world));
    let sums = world.all_reduce(&ours, Sum)?;
    let state = || driver.state(rank, CL_MEM_READ_WRITE);

    // Lightning's form: two buffers, a length, a root and a name.
    let (mut send, mut receive, length) = (state()?, state()?, LEN - 5);
    let data = OpenClSlice::new(queue, &mut send, ..length)?;
    let mut output = OpenClSlice::new(queue, &mut receive, ..length)?;
    world.device_reduce_into(root, &data, &mut output, "sum".parse::<Named>()?)?;
    let wanted = if rank == root { &sums } else { &ours };
    assert!(driver.download(&receive)? == [&wanted[..length], &ours[length..]].concat());

    let mut all = state()?;
    world.device_all_reduce_in_place(&mut OpenClSlice::new(queue, &mut all, ..)?, Sum)?;
    assert!(driver.download(&all)? == sums);

    let mut all = state()?;
    world.device_broadcast_in_place(root, &mut OpenClSlice::new(queue, &mut all, ..)?)?;
    assert!(driver.download(&all)? == on_host(root));

    let (mut receive, half) = (state()?, LEN / 2);
    let data = OpenClSlice::new(queue, &mut send, 1..=half)?;
    let mut buffer = OpenClSlice::new(queue, &mut receive, LEN - half..)?;
    world.device_send_receive_into(Some(after), Some(before), 0, &data, &mut buffer)?;
    let wanted = [&ours[..LEN - half], &on_host(before)[1..=half]].concat();
    assert!(driver.download(&receive)? == wanted);

    failed(OpenClSlice::new(queue, &mut send, ..=LEN), ErrorKind::Length, &["no range 0..262222"]);
    let flags = if rank == root { CL_MEM_HOST_NO_ACCESS } else { CL_MEM_READ_WRITE };
    let mut locked = driver.state(rank, flags)?;
    let result =
        world.device_all_reduce_in_place(&mut OpenClSlice::new(queue, &mut locked, ..)?, Sum);
    refused(world, result, ErrorKind::Device, &["from the device failed: CL_INVALID_OPERATION"]);
    Ok(())
}

#[test]
#[ignore = "needs an OpenCL driver"]
fn state_vectors_from_a_kernel_reduce_as_on_the_host() {
    on_ranks([1, 3], |world| {
        check(world, &Driver::new(0)?)?;
        check(world, &Driver::new(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)?)
    });
}
