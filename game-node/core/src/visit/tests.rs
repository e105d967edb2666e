use outrigger_tree::Part;

use super::*;

fn frames(tick: u64, bytes: usize, reliable: bool) -> TickFrames {
    let message = pb::Message { kind: Some(pb::message::Kind::ScriptError("x".repeat(bytes))) };
    let mut frames = TickFrames::new(tick);
    frames.push(Part {
        bytes: encode(pb::ServerFrame { messages: vec![message], ..Default::default() }),
        reliable,
    });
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
    (1..=3).for_each(|tick| _ = visit.push(frames(tick, 1, true)));
    assert_eq!(drain(&mut visit, now)[0].status.as_ref().unwrap().resume_token, "token");
    let messages = vec![pb::Message::default()];
    visit
        .handle_frame(
            now,
            from_client(pb::ClientFrame { messages, received: 1, ..Default::default() }),
        )
        .unwrap();
    visit.disconnected(now);
    visit.push(frames(4, 1, true)).unwrap();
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
fn a_client_that_stops_reading_loses_unreliable_messages_and_is_then_told_why() {
    let mut visit = Visit::new(Instant::now(), None, false);
    assert_eq!(visit.push(frames(1, 30 << 20, true)), Ok(0), "a snapshot is outside the bound");
    assert_eq!(visit.push(frames(2, 300 << 10, false)), Ok(0));
    assert_eq!(visit.push(frames(3, 1, false)), Ok(1));
    let pushed = (4..100).map(|tick| visit.push(frames(tick, 1 << 20, true)));
    let (count, goodbye) =
        pushed.enumerate().find_map(|(count, it)| Some((count, it.err()?))).unwrap();
    assert_eq!((count, goodbye.reason()), (8, Reason::TooSlow));
}

#[test]
fn a_resumable_client_is_sent_no_more_than_a_window_ahead() {
    let now = Instant::now();
    let mut visit = Visit::new(now, Some("token".into()), false);
    (1..=6).for_each(|tick| _ = visit.push(frames(tick, 1 << 20, true)));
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
