//! No frames from a server can crash a mirror, or leave it with a cycle.
#![no_main]

use outrigger_proto::{ServerFrame, Welcome};
use outrigger_replication::Follower;
use outrigger_tree::{InstanceId, Tree};
use prost::Message;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut mirror = Tree::mirror(&[]);
    let mut follower = Follower::new(&Welcome { position_precision: 0.01, ..Default::default() });
    for frame in bytes.split(|&byte| byte == 0xfe) {
        let Ok(mut frame) = ServerFrame::decode(frame) else { return };
        let Ok(applied) = follower.apply(&mut mirror, &mut frame, Default::default()) else {
            return;
        };
        applied.doomed.into_iter().for_each(|id| drop(mirror.remove(id)));
        for id in mirror.subtree(InstanceId::WORLD) {
            assert!(mirror.is_in_world(id));
        }
    }
});
