use outrigger_replication::{Fragment, Stamp};

use super::*;

fn frames(tick: u64, bytes: usize) -> TickFrames {
    let message = pb::Message { kind: Some(pb::message::Kind::ScriptError("x".repeat(bytes))) };
    let mut frames = TickFrames::new(Stamp { tick, time_ms: 0 });
    frames.push(Fragment::reliable(encode(pb::ServerFrame {
        messages: vec![message],
        ..Default::default()
    })));
    frames
}

fn drain(visit: &mut Visit, now: Instant) -> Vec<pb::ServerFrame> {
    std::iter::from_fn(|| visit.poll_frame(now))
        .map(|frame| Message::decode(frame).unwrap())
        .collect()
}

fn ticks(frames: &[pb::ServerFrame]) -> Vec<u64> {
    frames.iter().map(|frame| frame.tick).filter(|&tick| tick > 0).collect()
}

fn hello(token: &str, received: u64) -> pb::Hello {
    pb::Hello { resume_token: token.to_owned(), received, ..Default::default() }
}

fn from_client(frame: pb::ClientFrame) -> Bytes {
    frame.encode_to_vec().into()
}

#[test]
fn a_resumed_session_goes_on_from_what_each_side_has_read() {
    let now = Instant::now();
    let mut visit = Visit::new(now, Some("token".into()), false);
    (1..=3).for_each(|tick| _ = visit.push(frames(tick, 1)));
    assert_eq!(drain(&mut visit, now)[0].status.as_ref().unwrap().resume_token, "token");
    let messages = vec![pb::Message::default()];
    visit
        .handle_frame(
            now,
            from_client(pb::ClientFrame { messages, received: 1, ..Default::default() }),
        )
        .unwrap();
    visit.disconnected(now);
    visit.push(frames(4, 1)).unwrap();
    visit.end(now, pb::Goodbye::default());

    for wrong in [hello("guess", 2), hello("token", 0), hello("token", 4)] {
        assert!(!visit.resume(now, &wrong));
    }
    assert!(visit.resume(now, &hello("token", 2)));
    let frames = drain(&mut visit, now);
    assert_eq!((frames[0].status.as_ref().unwrap().received, ticks(&frames)), (1, vec![3, 4]));
    assert!(frames.last().unwrap().goodbye.is_some());
}

#[test]
fn only_a_resumable_session_outlives_its_connection_and_for_fifteen_seconds() {
    let now = Instant::now();
    let (mut resumable, mut plain) =
        (Visit::new(now, Some("token".into()), false), Visit::new(now, None, false));
    assert_eq!(
        (resumable.poll_timeout(now + SILENCE), plain.poll_timeout(now + SILENCE)),
        (Some(Timeout::Disconnect), None)
    );
    resumable.disconnected(now);
    plain.disconnected(now);
    assert_eq!(plain.poll_timeout(now), Some(Timeout::Over));
    assert_eq!(resumable.poll_timeout(now + Duration::from_secs(14)), None);
    assert_eq!(resumable.poll_timeout(now + Duration::from_secs(15)), Some(Timeout::Over));
}

#[test]
fn a_client_that_stops_reading_is_given_no_room_and_is_told_why_if_more_comes() {
    let mut visit = Visit::new(Instant::now(), None, false);
    assert_eq!(visit.push(frames(1, 30 << 20)), Ok(()), "a snapshot is outside the bound");
    let now = Instant::now();
    let rooms = [0, 1, 2].map(|seconds| visit.poll_room(now + Duration::from_secs(seconds)));
    assert_eq!(rooms, [None, Some(Room::Bytes(0)), None]);
    let pushed = (4..100).map(|tick| visit.push(frames(tick, 1 << 20)));
    let (count, goodbye) =
        pushed.enumerate().find_map(|(count, it)| Some((count, it.err()?))).unwrap();
    assert_eq!((count, goodbye.reason()), (8, Reason::TooSlow));
}

#[test]
fn a_resumable_client_is_sent_no_more_than_a_window_ahead() {
    let now = Instant::now();
    let mut visit = Visit::new(now, Some("token".into()), false);
    (1..=6).for_each(|tick| _ = visit.push(frames(tick, 1 << 20)));
    assert_eq!(ticks(&drain(&mut visit, now)), [1, 2, 3]);
    visit
        .handle_frame(now, from_client(pb::ClientFrame { received: 7, ..Default::default() }))
        .unwrap();
    assert_eq!(ticks(&drain(&mut visit, now)), [4, 5, 6]);
}

#[test]
fn a_pong_gives_the_round_trip_once() {
    let (now, trip) = (Instant::now(), Duration::from_millis(30));
    let mut visit = Visit::new(now, None, false);
    let pong = drain(&mut visit, now)[0].status.as_ref().unwrap().ping;
    let mut answer = |pong| {
        let frame = from_client(pb::ClientFrame { pong, ..Default::default() });
        visit.handle_frame(now + trip, frame).unwrap().round_trip
    };
    assert_eq!([answer(pong + 1), answer(pong), answer(pong)], [None, Some(trip), None]);
}

/// Runs a server that has `wanted` bytes to send each 50 ms, over a link with endless buffers. Gives how
/// many bytes got through in the last second, how long the last one was on its way, and the room.
fn run_link(
    visit: &mut Visit,
    start: Instant,
    seconds: u32,
    wanted: usize,
    bytes_a_second: f64,
) -> (usize, Duration, Option<usize>) {
    const ONE_WAY: Duration = Duration::from_millis(40);
    let (mut room, mut free_at, mut pongs, mut arrivals) = (None, start, Vec::new(), Vec::new());
    for tick in 0..20 * seconds {
        let now = start + tick * Duration::from_millis(50);
        for (_, pong) in pongs.extract_if(.., |(at, _)| *at <= now) {
            visit
                .handle_frame(now, from_client(pb::ClientFrame { pong, ..Default::default() }))
                .unwrap();
        }
        room = visit
            .poll_room(now)
            .map_or(room, |it| if let Room::Bytes(bytes) = it { Some(bytes) } else { None });
        if room != Some(0) {
            visit.push(frames(1, wanted.min(room.unwrap_or(wanted)))).unwrap();
        }
        for frame in drain(visit, now) {
            free_at = free_at.max(now)
                + Duration::from_secs_f64(frame.encoded_len() as f64 / bytes_a_second);
            arrivals.push((free_at + ONE_WAY, free_at + ONE_WAY - now, frame.encoded_len()));
            pongs.extend(frame.status.map(|it| (free_at + 2 * ONE_WAY, it.ping)));
        }
    }
    let end = start + Duration::from_secs(seconds.into());
    let last = arrivals.iter().filter(|(at, ..)| (end - Duration::from_secs(1)..end).contains(at));
    (last.map(|(.., bytes)| bytes).sum(), arrivals.last().unwrap().1, room)
}

#[test]
fn a_slow_link_is_kept_full_but_not_backed_up_and_is_let_go_when_it_recovers() {
    let start = Instant::now();
    let mut visit = Visit::new(start, None, false);
    let (bytes, delay, room) = run_link(&mut visit, start, 30, 5000, 30_000.0);
    assert!(
        bytes > 24_000 && delay < Duration::from_secs(1) && room.is_some(),
        "{bytes} {delay:?} {room:?}"
    );
    let (bytes, delay, room) = run_link(&mut visit, start + Duration::from_secs(31), 10, 5000, 1e6);
    assert!(
        bytes >= 100_000 && delay < Duration::from_millis(50) && room.is_none(),
        "{bytes} {delay:?} {room:?}"
    );
}
