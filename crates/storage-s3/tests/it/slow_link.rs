//! Uploads that share a link which is full. Time runs 30 times as fast as by default.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use storage_io::{Bytes, Storage};
use storage_test_servers::Scripted;

use crate::support::{MIB, ONE_ATTEMPT, agreeable, properties};

const BYTES_A_SECOND: f64 = 30.0 * 200_000.0;

/// A handle whose connections to `store` take turns on one link.
fn over_slow_link(store: &Scripted) -> Storage {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (address, free_at) = (store.address(), Arc::new(Mutex::new(Instant::now())));
    thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let (mut store, free_at) = (TcpStream::connect(address).unwrap(), free_at.clone());
            let (mut from, mut to) = (store.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
            thread::spawn(move || {
                let mut packet = [0; 16 << 10];
                while let Ok(length @ 1..) = client.read(&mut packet) {
                    let mut free_at = free_at.lock().unwrap();
                    let takes = Duration::from_secs_f64(length as f64 / BYTES_A_SECOND);
                    let arrives = Instant::now().max(*free_at) + takes;
                    *free_at = arrives;
                    drop(free_at);
                    thread::sleep(arrives - Instant::now());
                    store.write_all(&packet[..length])?;
                }
                store.shutdown(Shutdown::Both)
            });
        }
    });
    let settings = [ONE_ATTEMPT, ("io.stall-timeout", "1s")];
    Storage::from_properties(properties(&url, &settings)).unwrap()
}

#[tokio::test]
async fn the_parts_of_one_object_do_not_stall_each_other() {
    let store = Scripted::with(agreeable);
    let data = vec![7; 40 * MIB];
    over_slow_link(&store)
        .write("s3://b/k", data)
        .await
        .unwrap();
}

#[tokio::test]
async fn many_objects_do_not_stall_each_other() {
    let store = Scripted::with(agreeable);
    let (storage, data) = (over_slow_link(&store), Bytes::from(vec![7; MIB]));
    let write = |n| {
        storage
            .write(format!("s3://b/{n}"), data.clone())
            .into_future()
    };
    try_join_all((0..40).map(write)).await.unwrap();
    assert_eq!(store.requests().len(), 40);
}
