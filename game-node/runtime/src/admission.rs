//! `game.players.onAdmit`, and what happens when a player is let in.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::{Rc, Weak};
use std::time::Duration;

use mlua::{Function, MultiValue, UserDataRegistry, Value};
use outrigger_proto::{Goodbye, goodbye::Reason};
use outrigger_tree::InstanceId;

use crate::Result;
use crate::instances::{Instances, refusal};
use crate::kernel::{Context, Hook, Kernel, Members, Outcome, weakly};
use crate::players::{Players, PlayersObject, Presence, Stage};
use crate::remotes::Outbox;
use crate::side::Side;

const TIME_TO_DECIDE: Duration = Duration::from_secs(10);
const COULD_NOT_DECIDE: &str = "the game could not admit you";

enum Case {
    Open { deadline: Duration },
    Decided(Result<(), String>),
}

pub struct Admission {
    me: Weak<Self>,
    kernel: Rc<Kernel>,
    side: Rc<Side>,
    instances: Rc<Instances>,
    players: Rc<Players>,
    outbox: Rc<Outbox>,
    hook: RefCell<Hook>,
    /// Those who got in while there was no hook to ask.
    unjudged: RefCell<BTreeSet<InstanceId>>,
    /// Those of them who are to be put to a hook that has since been assigned.
    to_judge: RefCell<BTreeSet<InstanceId>>,
    cases: RefCell<BTreeMap<InstanceId, Case>>,
}

impl Admission {
    pub fn new(
        kernel: &Rc<Kernel>,
        side: &Rc<Side>,
        instances: &Rc<Instances>,
        players: &Rc<Players>,
        outbox: &Rc<Outbox>,
    ) -> Rc<Self> {
        let (hook, unjudged, to_judge, cases) = Default::default();
        Rc::new_cyclic(|me| Self {
            me: me.clone(),
            kernel: kernel.clone(),
            side: side.clone(),
            instances: instances.clone(),
            players: players.clone(),
            outbox: outbox.clone(),
            hook,
            unjudged,
            to_judge,
            cases,
        })
    }

    pub fn add_members(self: &Rc<Self>, registry: &mut UserDataRegistry<PlayersObject>) {
        let mut members = Members::new(self, registry);
        members.getter("onAdmit", |this, _| {
            this.side.server_only("game.players.onAdmit")?;
            Ok(this.hook.borrow().get(&this.kernel)?.map(|(_, hook)| hook))
        });
        members.setter("onAdmit", |this, _, function: Option<Function>| {
            this.side.server_only("game.players.onAdmit")?;
            let mut hook = this.hook.borrow_mut();
            if function.is_some() && !hook.is_assigned(&this.kernel) {
                this.to_judge.borrow_mut().extend(this.unjudged.take());
            }
            hook.assign(&this.kernel, function)
        });
    }

    /// Asks the game about a player. Unless the hook waits, they are in or out when this returns.
    pub fn judge(&self, player: InstanceId) {
        if !self.players.roster.contains(player) {
            return;
        }
        let deadline = self.kernel.time.now() + TIME_TO_DECIDE;
        self.cases.borrow_mut().insert(player, Case::Open { deadline });
        if self.kernel.log.or_log(self.ask(player)).is_none() {
            self.decide(player, Err(COULD_NOT_DECIDE.to_owned()));
        }
        self.conclude(player);
    }

    /// Acts on the decisions that have been made since the last tick, and on those that are overdue.
    pub fn advance(&self) {
        let players: Vec<_> = self.cases.borrow().keys().copied().collect();
        players.into_iter().for_each(|player| self.conclude(player));
        self.to_judge.take().into_iter().for_each(|player| self.judge(player));
    }

    pub fn forget(&self, player: InstanceId) {
        self.unjudged.borrow_mut().remove(&player);
    }

    fn ask(&self, player: InstanceId) -> Result<()> {
        let hook = self.hook.borrow().get(&self.kernel)?;
        let Some((owner, hook)) = hook else {
            self.unjudged.borrow_mut().insert(player);
            self.decide(player, Ok(()));
            return Ok(());
        };
        let (thread, args) =
            (self.kernel.lua().create_thread(hook)?, [self.instances.userdata(player)?]);
        let then =
            weakly(&self.me, move |this, outcome| this.decide(player, this.verdict(outcome)));
        self.kernel.threads.supervise(
            &thread,
            Context::handler(owner),
            MultiValue::from_iter(args),
            then,
        );
        Ok(())
    }

    fn verdict(&self, outcome: Outcome) -> Result<(), String> {
        match outcome {
            Outcome::Returned(values) if values.front() == Some(&Value::Boolean(false)) => {
                let reason =
                    values.get(1).and_then(Value::as_string).map(|it| it.to_string_lossy());
                let reason = reason.as_deref().unwrap_or("the game did not admit you");
                Err(self.side.for_other_side(&self.kernel, reason))
            }
            Outcome::Returned(_) => Ok(()),
            Outcome::Failed(failure) => {
                self.kernel.log.error(failure.for_log());
                Err(COULD_NOT_DECIDE.to_owned())
            }
            Outcome::Stopped => Err(COULD_NOT_DECIDE.to_owned()),
        }
    }

    fn decide(&self, player: InstanceId, verdict: Result<(), String>) {
        self.cases.borrow_mut().entry(player).and_modify(|case| *case = Case::Decided(verdict));
    }

    fn conclude(&self, player: InstanceId) {
        let verdict = match self.cases.borrow().get(&player) {
            Some(Case::Decided(verdict)) => verdict.clone(),
            Some(Case::Open { deadline }) if self.kernel.time.now() >= *deadline => {
                Err("the game took too long to admit you".to_owned())
            }
            _ => return,
        };
        self.cases.borrow_mut().remove(&player);
        let roster = &self.players.roster;
        let is_waiting =
            roster.with(player, |it| it.presence == Presence::Connected && !it.is_admitted());
        match verdict {
            Err(why) => roster.dismiss(player, Goodbye::new(Reason::Refused, why)),
            Ok(()) if is_waiting == Some(true) => _ = self.kernel.log.or_log(self.admit(player)),
            Ok(()) => {}
        }
    }

    fn admit(&self, player: InstanceId) -> Result<()> {
        let (Players { roster, directory, bodies, .. }, since) =
            (&*self.players, self.outbox.next_serial());
        roster.with(player, |state| state.stage = Stage::Joining { since });
        self.instances.tree_mut().set_parent(player, Some(InstanceId::PLAYERS)).map_err(refusal)?;
        directory.enrol(player);
        if bodies.auto_spawn.get() {
            self.kernel.log.or_log(bodies.build(player, None));
        }
        self.players.announce_join(player)
    }
}
