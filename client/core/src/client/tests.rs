use tonic::Code;

use super::*;
use crate::PATIENCE;

struct Trial {
    client: Client,
    began: Instant,
    now: Instant,
}

impl Trial {
    fn new() -> Self {
        let (request, now) =
            (pb::JoinRequest { place: "arena".into(), ..Default::default() }, Instant::now());
        Self { client: Client::new(request, PATIENCE, 1, now), began: now, now }
    }

    /// With the first tick taken.
    fn playing() -> Self {
        let mut trial = Self::new();
        trial.next();
        trial
            .answer(Input::Seat(Ok(pb::JoinResponse { url: "node".into(), ..Default::default() })));
        trial.client.handle(Input::LinkOpened, trial.now);
        let status = pb::Status { resume_token: "token".into(), ..Default::default() };
        trial.client.handle(
            frame(pb::ServerFrame { status: Some(status), ..Default::default() }),
            trial.now,
        );
        trial.answer(frame(pb::ServerFrame { tick: 1, ..Default::default() }));
        trial
    }

    /// Lets time pass until there is an output.
    fn next(&mut self) -> Output {
        loop {
            match self.client.poll_output() {
                Some(Output::HangUp) => {}
                Some(output) => return output,
                None => {
                    self.now = self.client.next_deadline().unwrap();
                    self.client.handle_timeout(self.now);
                }
            }
        }
    }

    fn answer(&mut self, input: Input) -> Output {
        self.client.handle(input, self.now);
        self.next()
    }

    fn refuse(&mut self, code: Code) -> Output {
        self.answer(Input::Seat(Err(Status::new(code, ""))))
    }

    fn seconds(&self) -> u64 {
        (self.now - self.began).as_secs()
    }
}

fn frame(frame: pb::ServerFrame) -> Input {
    Input::Frame(frame.encode_to_vec().into())
}

#[test]
fn a_first_join_outwaits_an_outage_of_15_seconds_and_no_refusal() {
    let mut trial = Trial::new();
    trial.next();
    while let Output::Join(..) = trial.refuse(Code::Unavailable) {}
    assert_eq!(trial.seconds(), 15);

    let mut trial = Trial::new();
    trial.next();
    assert!(matches!(
        trial.refuse(Code::ResourceExhausted),
        Output::Ended(Err(ClientError::Join(_)))
    ));
}

#[test]
fn a_player_whose_link_falls_silent_tries_both_routes_and_then_waits_for_any_server() {
    let mut trial = Trial::playing();
    assert!(matches!(trial.next(), Output::Event(Event::Disconnected(_))));
    assert!(matches!(trial.next(), Output::Dial(Route::Gateway(0))));
    assert_eq!(trial.seconds(), 7);
    assert!(matches!(trial.answer(Input::LinkClosed), Output::Dial(Route::Direct(_))));
    while let Output::Dial(_) = trial.answer(Input::LinkClosed) {}
    assert_eq!(trial.seconds(), 22);
    trial.next();
    for code in [Code::Unavailable, Code::ResourceExhausted, Code::Internal].repeat(100) {
        assert!(matches!(trial.refuse(code), Output::Join(_, request) if request.place == "arena"));
    }
    assert!(
        matches!(trial.refuse(Code::NotFound), Output::Join(_, request) if request.place.is_empty())
    );
    assert!(matches!(trial.refuse(Code::NotFound), Output::Ended(Err(_))));
}

#[test]
fn a_player_who_leaves_sends_what_is_queued_before_the_goodbye() {
    let mut trial = Trial::playing();
    while trial.client.poll_frame().is_some() {}
    trial.client.handle(
        Input::Send(pb::ClientFrame {
            tick: 9,
            messages: vec![Default::default()],
            ..Default::default()
        }),
        trial.now,
    );
    trial.client.handle(Input::Send(pb::ClientFrame::default()), trial.now);
    trial.client.handle(Input::Leave, trial.now);
    let sent = std::iter::from_fn(|| pb::ClientFrame::decode(trial.client.poll_frame()?).ok());
    assert_eq!(Vec::from_iter(sent.map(|it| (it.tick, it.goodbye))), [(9, false), (0, true)]);
    assert!(matches!(trial.next(), Output::Ended(Ok(()))));
}
