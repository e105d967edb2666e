//! A node's dealings with its database, as a state machine with no I/O.

mod lapses;
mod server;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use crate::{
    Answer, Call, Event, Fault, Fence, Found, KeeperId, LEASE_TIME, Lease, Obstacle, Operation,
    Outcome, Request,
};
use lapses::Lapses;
use server::{Server, Work};

const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
const MAIL_INTERVAL: Duration = Duration::from_millis(250);
/// How soon a failure, or a lock that somebody has, is tried again.
const RETRY: Duration = Duration::from_millis(250);
/// A database that is frozen or cut off signals nothing, so scripts are told after this long.
const PATIENCE: Duration = Duration::from_secs(6);
/// How many renewals may be unanswered at once.
const MAX_RENEWALS: usize = 6;

/// Stands for one server, from its first request until [`Input::Closed`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HandleId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId(u64);

#[derive(Debug)]
pub enum Input {
    Requests(HandleId, Vec<(Call, Request)>),
    /// The server has ended. What it has not been answered is given up, and its keys are freed.
    Closed(HandleId),
    Finished(JobId, Result<Outcome, Fault>),
}

#[derive(Debug)]
pub enum Output {
    /// It must be answered with [`Input::Finished`], however it goes.
    Run(JobId, Operation),
    Tell(HandleId, Event),
    /// This many sessions have ended without their last changes.
    SessionsLost(usize),
}

/// Why an operation is being run.
enum Purpose {
    Server(HandleId, Work),
    Open,
    /// With the leases that existed when it began.
    Renew(BTreeSet<Fence>),
    Retire(Vec<Fence>),
    Revoke,
    /// With the call behind each query.
    FindMail(Vec<(HandleId, Call)>),
}

struct Job {
    purpose: Purpose,
    overdue_at: Duration,
}

/// Takes the locks, makes the commits and fetches the mail of all a node's servers.
///
/// Each server has a lease of its own, so that a key that is taken from one costs no other its
/// sessions. One renewal covers them all, and it never waits its turn: a new one starts each second
/// even if the last is unanswered, since that one's connection may be dead.
///
/// Times are counted from any fixed moment. After each [`handle`](Self::handle), and at each
/// [`next_deadline`](Self::next_deadline), call [`poll_output`](Self::poll_output) until it gives `None`.
pub struct Keeper {
    node: KeeperId,
    /// How many operations may be under way, apart from renewals and the search for mail.
    max_jobs: usize,
    servers: BTreeMap<HandleId, Server>,
    jobs: BTreeMap<JobId, Job>,
    last_job: u64,
    outputs: VecDeque<Output>,
    lapses: Lapses,
    to_retire: Vec<Fence>,
    next_renewal: Duration,
    next_mail: Duration,
    /// When leases may next be made or ended.
    next_upkeep: Duration,
    last_answer: Duration,
}

impl Keeper {
    pub fn new(node: KeeperId, max_jobs: usize) -> Self {
        Self {
            node,
            max_jobs,
            servers: BTreeMap::new(),
            jobs: BTreeMap::new(),
            last_job: 0,
            outputs: VecDeque::new(),
            lapses: Lapses::default(),
            to_retire: Vec::new(),
            next_renewal: Duration::ZERO,
            next_mail: Duration::ZERO,
            next_upkeep: Duration::ZERO,
            last_answer: Duration::ZERO,
        }
    }

    pub fn handle(&mut self, input: Input, now: Duration) {
        match input {
            Input::Requests(handle, requests) => {
                let server = self.servers.entry(handle).or_default();
                requests.into_iter().for_each(|(call, request)| server.request(call, request, now));
            }
            Input::Closed(handle) => {
                self.servers.get_mut(&handle).into_iter().for_each(Server::close)
            }
            Input::Finished(id, result) => match (self.jobs.remove(&id), result) {
                (Some(job), Ok(outcome)) => self.succeed(job.purpose, outcome, now),
                (Some(job), Err(fault)) => self.fail(job.purpose, fault, now),
                (None, _) => {}
            },
        }
    }

    pub fn poll_output(&mut self, now: Duration) -> Option<Output> {
        if self.outputs.is_empty() {
            self.report_overdue(now);
            self.renew(now);
            self.find_mail(now);
            self.keep_up_leases(now);
            self.start_servers_work(now);
            for (handle, server) in &mut self.servers {
                self.outputs.extend(server.events.drain(..).map(|it| Output::Tell(*handle, it)));
            }
        }
        self.outputs.pop_front()
    }

    /// When there is next something to do, unless an input comes first.
    pub fn next_deadline(&self, now: Duration) -> Option<Duration> {
        let servers = || self.servers.values();
        let is_upkeep_waiting = !self.to_retire.is_empty() || servers().any(Server::needs_lease);
        let timers = [
            servers().any(|it| it.fence.is_some()).then_some(self.next_renewal),
            servers().any(|it| !it.mail.is_empty()).then_some(self.next_mail),
            is_upkeep_waiting.then_some(self.next_upkeep),
        ];
        let work = servers().filter_map(Server::next_work).map(|(due, _)| due);
        let overdue = self.jobs.values().map(|job| job.overdue_at);
        // What is due already and has not started is waiting for a job to finish.
        timers.into_iter().flatten().chain(work).chain(overdue).filter(|at| *at > now).min()
    }

    /// Whether every server has closed, and its lease has been retired.
    pub fn is_finished(&self) -> bool {
        self.servers.is_empty()
            && self.to_retire.is_empty()
            && self.count_jobs(|purpose| matches!(purpose, Purpose::Open | Purpose::Retire(_))) == 0
    }

    fn run(&mut self, purpose: Purpose, operation: Operation, now: Duration) {
        self.last_job += 1;
        let id = JobId(self.last_job);
        self.jobs.insert(id, Job { purpose, overdue_at: now + PATIENCE + operation.allowance() });
        self.outputs.push_back(Output::Run(id, operation));
    }

    fn count_jobs(&self, is_counted: impl Fn(&Purpose) -> bool) -> usize {
        self.jobs.values().filter(|job| is_counted(&job.purpose)).count()
    }

    fn has_room(&self) -> bool {
        self.count_jobs(|it| !matches!(it, Purpose::Renew(_) | Purpose::FindMail(_)))
            < self.max_jobs
    }

    fn fences(&self) -> BTreeSet<Fence> {
        self.servers.values().filter_map(|server| server.fence).collect()
    }

    fn renew(&mut self, now: Duration) {
        if now >= self.next_renewal && self.servers.values().any(|it| it.fence.is_some()) {
            self.next_renewal = now + RENEWAL_INTERVAL;
            if self.count_jobs(|it| matches!(it, Purpose::Renew(_))) < MAX_RENEWALS {
                self.run(
                    Purpose::Renew(self.fences()),
                    Operation::Renew(self.node, LEASE_TIME),
                    now,
                );
            }
        }
    }

    fn find_mail(&mut self, now: Duration) {
        if now < self.next_mail || self.count_jobs(|it| matches!(it, Purpose::FindMail(_))) > 0 {
            return;
        }
        let queries = self.servers.iter().flat_map(|(handle, server)| {
            server.mail.iter().map(|(call, query)| ((*handle, *call), query.clone()))
        });
        let (calls, queries): (Vec<_>, Vec<_>) = queries.unzip();
        if !calls.is_empty() {
            self.next_mail = now + MAIL_INTERVAL;
            self.run(Purpose::FindMail(calls), Operation::FindMail(queries), now);
        }
    }

    /// Makes the leases that servers need, and ends those that are done with or in the way.
    fn keep_up_leases(&mut self, now: Duration) {
        let ended = self.servers.extract_if(.., |_, it| it.is_closed && !it.is_running());
        self.to_retire.extend(ended.filter_map(|(_, server)| server.fence));
        if now < self.next_upkeep {
            return;
        }
        let needed = self.servers.values().filter(|it| it.needs_lease()).count();
        if needed > 0 && self.has_room() && self.count_jobs(|it| matches!(it, Purpose::Open)) == 0 {
            self.run(Purpose::Open, Operation::Open(self.node, needed), now);
        }
        if !self.to_retire.is_empty() && self.has_room() {
            let fences = std::mem::take(&mut self.to_retire);
            self.run(Purpose::Retire(fences.clone()), Operation::Retire(self.node, fences), now);
        }
        if self.has_room()
            && let overdue = self.lapses.take_overdue(now)
            && !overdue.is_empty()
        {
            self.run(Purpose::Revoke, Operation::Revoke(overdue), now);
        }
    }

    /// Starts what has waited longest, for as long as there is room.
    fn start_servers_work(&mut self, now: Duration) {
        while self.has_room() {
            let waiting = self.servers.iter_mut().filter_map(|(handle, server)| {
                server
                    .next_work()
                    .filter(|(due, _)| *due <= now)
                    .map(|next| (next, *handle, server))
            });
            let Some(((_, work), handle, server)) = waiting.min_by_key(|it| it.0) else { return };
            if let Some(operation) = server.start(work) {
                self.run(Purpose::Server(handle, work), operation, now);
            }
        }
    }

    fn succeed(&mut self, purpose: Purpose, mut outcome: Outcome, now: Duration) {
        self.last_answer = now;
        self.note_leases_in_the_way(&mut outcome, now);
        match (purpose, outcome) {
            (Purpose::Server(handle, _), outcome) => {
                let Some(server) = self.servers.get_mut(&handle) else { return };
                match outcome {
                    Outcome::Values(values) => server.finish_read(&values),
                    Outcome::Found(found) => server.finish_query(found, now),
                    Outcome::Grants { grants, still_locked } => {
                        server.finish_lock(grants, still_locked, now)
                    }
                    Outcome::Refused(refusal) => server.finish_commit(Err(refusal), now),
                    Outcome::Committed { still_locked } => {
                        server.finish_commit(Ok(still_locked), now)
                    }
                    Outcome::Revoked => {
                        self.outputs.push_back(Output::SessionsLost(server.lose(now)))
                    }
                    Outcome::Done | Outcome::Leases(_) | Outcome::Mail(_) => {}
                }
            }
            (Purpose::Open, Outcome::Leases(mut fences)) => {
                if self.fences().is_empty() {
                    self.next_renewal = now + RENEWAL_INTERVAL;
                }
                for server in self.servers.values_mut().filter(|it| it.needs_lease()) {
                    server.fence = fences.pop_first();
                }
                self.to_retire.extend(fences);
            }
            (Purpose::Renew(expected), Outcome::Leases(found)) => {
                let revoked = &expected - &found;
                // A commit that is under way may have been made in time, and will tell for itself.
                for server in self.servers.values_mut().filter(|it| !it.is_using_lease()) {
                    if server.fence.is_some_and(|fence| revoked.contains(&fence)) {
                        self.outputs.push_back(Output::SessionsLost(server.lose(now)));
                    }
                }
            }
            (Purpose::FindMail(calls), Outcome::Mail(mail)) => {
                for ((handle, call), letters) in calls.into_iter().zip(mail) {
                    if !letters.is_empty()
                        && let Some(server) = self.servers.get_mut(&handle)
                        && server.mail.remove(&call).is_some()
                    {
                        server.events.push(Event::Answered(call, Ok(Answer::Mail(letters))));
                    }
                }
            }
            _ => {}
        }
    }

    /// This node's own leases never count as lapsed, since it is here to renew them.
    fn note_leases_in_the_way(&mut self, outcome: &mut Outcome, now: Duration) {
        let obstacles: Vec<_> = match outcome {
            Outcome::Grants { grants, .. } => {
                grants.values_mut().filter_map(|it| it.as_mut().err()).collect()
            }
            Outcome::Refused(refusal) => refusal.writes.values_mut().collect(),
            Outcome::Found(all) => {
                let surveys = all
                    .iter()
                    .filter_map(|it| if let Found::Survey(it) = it { Some(it) } else { None });
                for lease in surveys.flat_map(|survey| &survey.lapsed) {
                    let has_lapsed = !self.fences().contains(&lease.fence);
                    self.lapses.note(Lease { has_lapsed, ..*lease }, now);
                }
                return;
            }
            _ => return,
        };
        let own = if obstacles.is_empty() { BTreeSet::new() } else { self.fences() };
        for obstacle in obstacles {
            if let Obstacle::Held(lease) = obstacle {
                lease.has_lapsed &= !own.contains(&lease.fence);
                self.lapses.note(*lease, now);
            }
        }
    }

    fn fail(&mut self, purpose: Purpose, fault: Fault, now: Duration) {
        match purpose {
            Purpose::Server(handle, work) => {
                self.servers.get_mut(&handle).into_iter().for_each(|server| server.fail(work, now));
            }
            Purpose::Open => {
                self.next_upkeep = now + RETRY;
                self.report_no_lease();
            }
            // This must not be given up, since the node's renewals would keep the leases for ever.
            Purpose::Retire(fences) => {
                self.next_upkeep = now + RETRY;
                self.to_retire.extend(fences);
            }
            // Their connections can be refused while those that servers use are well.
            Purpose::Renew(_) => return self.lapses.clear(),
            Purpose::FindMail(_) => return,
            Purpose::Revoke => {}
        }
        if fault == Fault::Down {
            self.report_outage(now);
        }
    }

    fn report_overdue(&mut self, now: Duration) {
        let (mut is_any_overdue, mut is_open_overdue) = (false, false);
        for job in self.jobs.values_mut().filter(|job| now >= job.overdue_at) {
            job.overdue_at = now + PATIENCE;
            is_any_overdue = true;
            is_open_overdue |= matches!(job.purpose, Purpose::Open);
            if let Purpose::Server(handle, work) = job.purpose
                && let Some(server) = self.servers.get_mut(&handle)
            {
                let held_up: &[Work] =
                    if work.uses_lease() { &[Work::Lock, Work::Commit] } else { &[work] };
                held_up.iter().for_each(|work| server.report_unreachable(*work));
            }
        }
        if is_open_overdue {
            self.report_no_lease();
        }
        if is_any_overdue && now >= self.last_answer + PATIENCE {
            self.report_outage(now);
        }
    }

    fn report_no_lease(&mut self) {
        for server in self.servers.values_mut().filter(|it| it.needs_lease()) {
            server.report_unreachable(Work::Lock);
            server.report_unreachable(Work::Commit);
        }
    }

    /// Those in line behind an outage would otherwise each wait their turn to fail.
    fn report_outage(&mut self, now: Duration) {
        self.lapses.clear();
        if now >= self.last_answer + PATIENCE {
            for server in self.servers.values_mut().filter(|it| it.has_work()) {
                for work in [Work::Read, Work::Query, Work::Lock, Work::Commit] {
                    server.report_unreachable(work);
                }
            }
        }
    }
}
