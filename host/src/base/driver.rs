//! Runs any machine: feeds it the time and what happened, and keeps the calls that it has under way.

use std::collections::HashMap;

use futures_util::{
    FutureExt, Stream, StreamExt,
    stream::{self, BoxStream, SelectAll},
};
use leasekit_core::{
    Now,
    base::{Id, SaveError, Step},
};
use tokio::{
    sync::{mpsc, oneshot},
    task::{self, JoinSet},
};
use tokio_util::sync::CancellationToken;

use super::{clock::Clock, pace::Pacer};

type Answer = oneshot::Sender<Option<SaveError>>;

pub(crate) enum Message<I> {
    Input(I),
    Ask(Box<dyn FnOnce(Id) -> I + Send>, Answer),
}

/// How anything else reaches a machine. There is one queue, so what a task sends arrives before its result.
pub(crate) struct Inbox<I>(pub Box<dyn Fn(Message<I>) + Send + Sync>);

impl<I> Inbox<I> {
    pub fn send(&self, input: I) {
        self.0(Message::Input(input));
    }

    /// Sends the input that `input` makes of a new call's id. The answer is dropped if the driver ends first.
    pub fn ask(&self, input: impl FnOnce(Id) -> I + Send + 'static) -> oneshot::Receiver<Option<SaveError>> {
        let (answer, answered) = oneshot::channel();
        self.0(Message::Ask(Box::new(input), answer));
        answered
    }
}

/// On a runtime with one thread, the store's calls go on only while the driver yields.
async fn next_page<T>(pages: &mut mpsc::UnboundedReceiver<T>) -> Option<T> {
    if !pages.is_empty() {
        task::yield_now().await;
    }
    pages.recv().await
}

/// Dropping it aborts every call.
pub(crate) struct Driver<I> {
    pub clock: Clock,
    /// Whether there is a hold that a jump of the wall clock would end.
    pub is_holding: bool,
    pub pacer: Pacer,
    /// Pages take long to read, so they wait for every other input.
    pages: (mpsc::UnboundedSender<Message<I>>, mpsc::UnboundedReceiver<Message<I>>),
    sender: mpsc::UnboundedSender<Message<I>>,
    receiver: mpsc::UnboundedReceiver<Message<I>>,
    tasks: JoinSet<Id>,
    running: HashMap<Id, task::AbortHandle>,
    streams: SelectAll<BoxStream<'static, I>>,
    open: HashMap<Id, CancellationToken>,
    answers: HashMap<Id, Answer>,
    last_call: Id,
}

impl<I: Default + Send + 'static> Driver<I> {
    pub fn new(clock: Clock) -> Driver<I> {
        let (sender, receiver) = mpsc::unbounded_channel();
        Driver {
            clock,
            is_holding: false,
            pacer: Pacer::default(),
            pages: mpsc::unbounded_channel(),
            sender,
            receiver,
            tasks: JoinSet::new(),
            running: HashMap::new(),
            streams: SelectAll::new(),
            open: HashMap::new(),
            answers: HashMap::new(),
            last_call: 0,
        }
    }

    /// Steps the machine and carries out its actions, until either gives a result or the machine is done.
    pub async fn run<A, T>(
        &mut self,
        mut step: impl FnMut(Now, I) -> Result<Step<A>, T>,
        mut act: impl FnMut(A, &mut Self) -> Option<T>,
    ) -> Option<T> {
        let mut input = I::default();
        loop {
            let Step { actions, wake_at } = match step(self.clock.now(), input) {
                Ok(step) => step,
                Err(result) => return Some(result),
            };
            if let Some(result) = actions.into_iter().find_map(|action| act(action, self)) {
                return Some(result);
            }
            let wake_at = wake_at?;
            // A store that always answers at once must not keep the thread.
            task::coop::consume_budget().await;
            // Any input brings the time, so a busy queue starves no deadline.
            input = tokio::select! {
                biased;
                Some(input) = self.streams.next() => input,
                Some(message) = self.receiver.recv() => self.accept(message),
                () = self.clock.sleep_until_or_jump(wake_at), if self.is_holding => I::default(),
                () = self.clock.sleep_until(wake_at) => I::default(),
                Some(message) = next_page(&mut self.pages.1) => self.accept(message),
            };
        }
    }

    fn accept(&mut self, message: Message<I>) -> I {
        match message {
            Message::Input(input) => input,
            Message::Ask(input, answer) => {
                self.last_call += 1;
                self.answers.insert(self.last_call, answer);
                input(self.last_call)
            }
        }
    }

    /// For its inputs, or for those of the worker inside its machine.
    pub fn inbox<T: Into<I> + 'static>(&self) -> Inbox<T> {
        let sender = self.sender.clone();
        Inbox(Box::new(move |message| {
            _ = sender.send(match message {
                Message::Input(input) => Message::Input(input.into()),
                Message::Ask(input, answer) => Message::Ask(Box::new(move |call| input(call).into()), answer),
            });
        }))
    }

    #[cfg(feature = "_streams")]
    pub fn inbox_for_pages(&self) -> Inbox<I> {
        let sender = self.pages.0.clone();
        Inbox(Box::new(move |message| _ = sender.send(message)))
    }

    pub fn answer(&mut self, call: Id, error: Option<SaveError>) {
        if let Some(answer) = self.answers.remove(&call) {
            _ = answer.send(error);
        }
    }

    /// Runs `call` as a task, whose result is an input.
    pub fn spawn(&mut self, id: Id, call: impl Future<Output = I> + Send + 'static) {
        while let Some(joined) = self.tasks.try_join_next() {
            if let Ok(done) = joined {
                self.running.remove(&done);
            }
        }
        let inbox = self.inbox::<I>();
        self.running.insert(id, self.tasks.spawn(call.map(move |input| inbox.send(input)).map(move |()| id)));
    }

    /// Polls `replies` here and not in a task, so that a call that was cancelled can never overtake a later one.
    pub fn listen(&mut self, id: Id, replies: impl Stream<Item = I> + Send + 'static) {
        let closed = CancellationToken::new();
        self.open.retain(|_, closed| !closed.is_cancelled());
        self.open.insert(id, closed.clone());
        let replies = replies.take_until(closed.clone().cancelled_owned());
        let close = stream::once(async move { closed.cancel() }).filter_map(|()| async { None });
        self.streams.push(replies.chain(close).boxed());
    }

    /// Gives the machine `input` once `token` is cancelled.
    pub fn on_cancel(&mut self, token: &CancellationToken, input: I) {
        self.streams.push(token.clone().cancelled_owned().map(|()| input).into_stream().boxed());
    }

    pub fn cancel(&mut self, id: Id) {
        if let Some(task) = self.running.remove(&id) {
            task.abort();
        }
        if let Some(closed) = self.open.remove(&id) {
            closed.cancel();
        }
    }

    /// Takes no more input, and aborts every call but those to `keep`, which it returns.
    pub fn close(self, keep: impl Fn(Id) -> bool) -> JoinSet<Id> {
        for (_, task) in self.running.iter().filter(|(id, _)| !keep(**id)) {
            task.abort();
        }
        self.tasks
    }
}
