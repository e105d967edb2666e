//! Runs code that a test has sent, as one more of this side's scripts.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use bytes::Bytes;
use mlua::{Function, MultiValue, Table, Value};
use outrigger_storable::Size;

use crate::Result;
use crate::kernel::{self, Context, Kernel, Outcome, Run, weakly};
use crate::outside::CallId;
use crate::scripts::{Modules, Script};
use crate::values::storable::Storable;

pub struct Snippet {
    /// The test's call, which the outcome answers.
    pub call: CallId,
    /// The file that the code is from.
    pub path: String,
    /// A chunk that returns a function.
    pub source: String,
    /// The function's arguments, as `table.pack` gives them.
    pub arguments_json: Bytes,
}

/// The function's results in the form of its arguments, or its error.
pub type SnippetOutcome = (CallId, Result<Bytes, String>);

pub struct Snippets {
    me: Weak<Self>,
    kernel: Rc<Kernel>,
    storable: Rc<Storable>,
    modules: Rc<Modules>,
    waiting: RefCell<Vec<Snippet>>,
    outcomes: RefCell<Vec<SnippetOutcome>>,
}

impl Snippets {
    pub fn new(kernel: &Rc<Kernel>, storable: &Rc<Storable>, modules: &Rc<Modules>) -> Rc<Self> {
        let (kernel, storable, modules) = (kernel.clone(), storable.clone(), modules.clone());
        let (waiting, outcomes) = Default::default();
        Rc::new_cyclic(|me| Self { me: me.clone(), kernel, storable, modules, waiting, outcomes })
    }

    pub fn queue(&self, snippet: Snippet) {
        self.waiting.borrow_mut().push(snippet);
    }

    pub fn start_waiting(&self) {
        for snippet in self.waiting.take() {
            if let Err(error) = self.start(&snippet) {
                self.outcomes.borrow_mut().push((snippet.call, Err(kernel::message(&error))));
            }
        }
    }

    pub fn take_outcomes(&self) -> Vec<SnippetOutcome> {
        self.outcomes.take()
    }

    fn start(
        &self,
        &Snippet { call, ref path, ref source, ref arguments_json }: &Snippet,
    ) -> Result<()> {
        let owner = self.kernel.owners.begin(Run::MAIN);
        let chunk =
            self.modules.compile(owner, Script { name: path, path, source, itself: Value::Nil })?;
        let thread = self.kernel.lua().create_thread(chunk.call::<Function>(())?)?;
        let packed: Table = self.kernel.lua().unpack(self.storable.decode(arguments_json)?)?;
        let args = (1..=packed.raw_get::<usize>("n")?)
            .map(|at| packed.raw_get(at))
            .collect::<Result<_>>()?;
        let then = weakly(&self.me, move |this, outcome| {
            let outcome = match outcome {
                Outcome::Returned(results) => this.pack(results).map_err(|it| kernel::message(&it)),
                Outcome::Failed(failure) => Err(failure.with_location()),
                Outcome::Stopped => Err("the function can never go on".to_owned()),
            };
            this.outcomes.borrow_mut().push((call, outcome));
        });
        self.kernel.threads.supervise(&thread, Context::of(owner), args, then);
        Ok(())
    }

    fn pack(&self, results: MultiValue) -> Result<Bytes> {
        let packed = self.kernel.lua().create_table_from([("n", results.len())])?;
        (1..).zip(results).try_for_each(|(at, value)| packed.raw_set(at, value))?;
        self.storable.encode(&Value::Table(packed), "results", Size::Stored)
    }
}
