//! What the workloads' sockets cost when a server does nothing else.

use std::io::Write;
use std::time::Instant;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::Method;
use crate::clients::{TICK, paced};

/// Milliseconds of CPU that a tick takes if it does nothing but write `bytes` to each client's socket.
pub async fn writes(method: Method, clients: usize, bytes: usize) -> Result<f64> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let (mut readers, mut sockets) = (tokio::task::JoinSet::new(), Vec::new());
    for _ in 0..clients {
        let mut reader = tokio::net::TcpStream::connect(listener.local_addr()?).await?;
        readers.spawn(async move { tokio::io::copy(&mut reader, &mut tokio::io::sink()).await });
        sockets.push(listener.accept()?.0);
    }
    let write = move || {
        sockets.iter().try_for_each(|socket| socket.set_nodelay(true))?;
        let (frame, started, cpu) = (vec![0; bytes], Instant::now(), cpu_time::ThreadTime::now());
        let mut ticks = 0.0;
        while started.elapsed() < method.window {
            sockets.iter_mut().try_for_each(|socket| socket.write_all(&frame))?;
            std::thread::sleep(TICK);
            ticks += 1.0;
        }
        anyhow::Ok(1e3 * cpu.elapsed().as_secs_f64() / ticks)
    };
    tokio::task::spawn_blocking(write).await?
}

/// Microseconds of CPU that a call takes if its bytes are only read and written back.
pub async fn echoes(method: Method, clients: usize) -> Result<f64> {
    const CALL_BYTES: usize = 48;
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let (mut callers, mut sockets) = (JoinSet::<Result<()>>::new(), Vec::new());
    for index in 0..clients {
        let mut caller = TcpStream::connect(listener.local_addr()?).await?;
        callers.spawn(async move {
            let (mut calls, mut call) = (paced(index, TICK), [0; CALL_BYTES]);
            loop {
                calls.tick().await;
                caller.write_all(&call).await?;
                caller.read_exact(&mut call).await?;
            }
        });
        sockets.push(listener.accept()?.0);
    }
    let serve = async move || {
        let mut echoes = JoinSet::new();
        for socket in sockets {
            socket.set_nonblocking(true)?;
            let (mut from, mut to) = TcpStream::from_std(socket)?.into_split();
            echoes.spawn(async move { tokio::io::copy(&mut from, &mut to).await });
        }
        tokio::time::sleep(method.warm_up).await;
        let cpu = cpu_time::ThreadTime::now();
        tokio::time::sleep(method.window).await;
        let calls = clients as f64 * method.window.div_duration_f64(TICK);
        anyhow::Ok(1e6 * cpu.elapsed().as_secs_f64() / calls)
    };
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    tokio::task::spawn_blocking(move || runtime()?.block_on(serve())).await?
}
