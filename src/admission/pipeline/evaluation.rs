//! Runs one rule at a time for a request: fetches what it asks for, and carries out its verdict.
//!
//! A rule runs on the async worker that took the review, since a hand-off would cost more than most
//! rules do. What could take long is kept from holding that worker: a wait ends at the deadline, a
//! search ends when its [`Fuel`] does, and [`Deferred`] work runs on another thread.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

use super::{Failure, Pipeline};
use crate::capacity::fuel::Fuel;
use crate::cluster::{Cluster, ReservationLock};
use crate::config::{Config, Mode};
use crate::model::finding::Finding;
use crate::model::json;
use crate::model::meta::{Meta, MetaOnly};
use crate::model::reservation::Reservation;
use crate::rules::table::{Check, Rule};
use crate::rules::{
    Answer, Answers, Context, Deferred, Halt, Lookup, Operation, Phase, Request, Verdict,
};
use crate::trace::Span;

#[derive(PartialEq, Eq)]
enum Written {
    Done,
    Conflict,
}

/// One request on its way through the rules, which share what is fetched for it.
pub struct Evaluation<'a> {
    cluster: &'a Cluster,
    slots: &'a Arc<Semaphore>,
    request: &'a Request<'a>,
    stored: Option<Meta>,
    config: Arc<Config>,
    deadline: Instant,
    answers: Answers,
    locks: HashMap<String, ReservationLock>,
    /// Of the rule that is running.
    pub(super) span: Span,
}

impl<'a> Evaluation<'a> {
    pub(super) fn new(pipeline: &'a Pipeline, request: &'a Request<'a>, deadline: Instant) -> Self {
        let stored = request.old_object.and_then(|object| json::decode::<MetaOnly>(object).ok());
        Self {
            cluster: &pipeline.cluster,
            slots: &pipeline.slots,
            request,
            stored: stored.map(|object| object.metadata),
            config: pipeline.config.borrow().clone(),
            deadline,
            answers: Answers::new(),
            locks: HashMap::new(),
            span: Span::default(),
        }
    }

    /// What the rule runs for this request, and in which mode, unless it is to stay out of it.
    pub fn applicable(&self, rule: &Rule, phase: Phase) -> Option<(Mode, Check)> {
        let check = rule.check(phase, self.request)?;
        let mode = rule.mode(&self.config, &self.request.namespace, self.request.sender());
        // Only the stored object is believed: a client can put a deletionTimestamp on a new one.
        let terminating =
            self.stored.as_ref().is_some_and(|stored| stored.deletion_timestamp.is_some());
        let may_drop_finalizer = terminating && self.request.operation == Operation::Update;
        (mode != Mode::Off && !may_drop_finalizer).then_some((mode, check))
    }

    /// Ends the last rule's span, and starts this one's.
    pub fn turn_to(&mut self, rule: &Rule, review: &Span) {
        self.span = review.child("rule", rule.name);
    }

    /// Runs a rule to its verdict, which is not carried out.
    pub async fn run(&mut self, check: Check) -> Result<Verdict, Failure> {
        let mut verdict = self.ask(check).await?;
        if let Some(work) = verdict.deferred.take() {
            let findings = Box::pin(timeout_at(self.deadline, self.offload(work))).await;
            verdict.findings.extend(findings.map_err(|_| Failure::TooSlow)??);
        }
        Ok(verdict)
    }

    async fn offload(&self, Deferred(work): Deferred) -> Result<Vec<Finding>, Failure> {
        let slot = self.slots.clone().acquire_owned().await;
        // Work cannot be stopped, so it keeps its slot when the review stops waiting for it.
        let task = spawn_blocking(move || (work(), slot));
        task.await.map(|(findings, _)| findings).map_err(|_| Failure::Panicked)
    }

    /// Runs a pure function until it has all that it asks for.
    pub async fn ask<T>(
        &mut self,
        function: impl Fn(&Context) -> Result<T, Halt>,
    ) -> Result<T, Failure> {
        // Half-filled indexes would read as "the proxy is gone", and restart pods.
        if !self.cluster.is_synced() {
            timeout_at(self.deadline, self.cluster.synced())
                .await
                .map_err(|_| Failure::TimedOut)?;
        }
        loop {
            let lookups = match self.attempt(&function)? {
                Ok(result) => return Ok(result),
                Err(Halt::Needs(lookups)) => lookups,
                Err(Halt::Unreadable(error)) => return Err(Failure::Unreadable(error)),
                Err(Halt::Undecided(cause)) => return Err(Failure::Undecided(cause)),
            };
            // Boxed, as a typical review never gets here and should not pay for this future's size.
            Box::pin(timeout_at(self.deadline, self.fetch(lookups)))
                .await
                .map_err(|_| Failure::TimedOut)?;
        }
    }

    fn attempt<T>(&self, function: &impl Fn(&Context) -> T) -> Result<T, Failure> {
        let snapshot = self.cluster.snapshot();
        let run = |fuel: &Fuel| {
            function(&Context {
                request: self.request,
                stored: self.stored.as_ref(),
                snapshot: &snapshot,
                config: &self.config,
                now: Timestamp::now(),
                answers: &self.answers,
                fuel,
            })
        };
        // A rule only reads, so a panic can leave nothing half-changed.
        catch_unwind(AssertUnwindSafe(|| Fuel::ration(run)))
            .map_err(|_| Failure::Panicked)?
            .map_err(|error| Failure::Undecided(error.to_string()))
    }

    async fn fetch(&mut self, lookups: Vec<Lookup>) {
        let mut unknown = Vec::new();
        for lookup in lookups {
            match self.lock(&lookup).await.and_then(ReservationLock::seen).cloned() {
                Some(seen) => drop(self.answers.insert(lookup, Answer::Reservation(seen))),
                None => unknown.push(lookup),
            }
        }
        let began = Instant::now();
        let answers = join_all(unknown.iter().map(|lookup| self.look_up(lookup))).await;
        for (lookup, answer) in unknown.into_iter().zip(answers) {
            if let (Lookup::Reservation(name), Answer::Reservation(read)) = (&lookup, &answer) {
                self.pass_on(name, Some(read.clone()), began);
            }
            self.answers.insert(lookup, answer);
        }
    }

    async fn look_up(&self, lookup: &Lookup) -> Answer {
        let (verb, subject) = lookup.in_general();
        let span = self.span.child(verb, subject);
        let answer = self.cluster.look_up(lookup, self.deadline).await;
        match answer {
            Answer::Forbidden => span.fail("forbidden"),
            Answer::Failed(_) => span.fail("failed"),
            _ => {}
        }
        answer
    }

    /// Queues for a reservation that this request may go on to write.
    async fn lock(&mut self, lookup: &Lookup) -> Option<&ReservationLock> {
        let Lookup::Reservation(name) = lookup else { return None };
        if !self.request.dry_run && !self.locks.contains_key(name) {
            self.locks.insert(name.clone(), self.cluster.lock_reservation(name).await);
        }
        self.locks.get(name)
    }

    fn pass_on(&mut self, name: &str, reservation: Option<Reservation>, since: Instant) {
        if let Some(lock) = self.locks.get_mut(name) {
            lock.pass_on(reservation, since);
        }
    }

    /// Runs a rule, and carries out the side effects of its verdict.
    pub(super) async fn decide(
        &mut self,
        check: Check,
        mode: Mode,
        allowed_so_far: bool,
    ) -> Result<Verdict, Failure> {
        loop {
            let mut verdict = self.run(check).await?;
            if !allowed_so_far || self.request.dry_run {
                return Ok(verdict);
            }
            if mode == Mode::Enforce && verdict.findings.iter().any(Finding::denies) {
                if Box::pin(self.record_denial(&verdict)).await? == Written::Done {
                    return Ok(verdict);
                }
                continue;
            }
            if mode == Mode::Audit || mode == Mode::Warn && !verdict.patch.is_empty() {
                verdict.events.clear();
            }
            if self.reserve(&verdict.reservations).await? == Written::Done {
                for (regarding, event) in verdict.events.drain(..) {
                    self.cluster.publish(regarding, event);
                }
                return Ok(verdict);
            }
            // Another replica wrote first. Judge again, by what it wrote.
            self.answers.retain(|lookup, _| !matches!(lookup, Lookup::Reservation(_)));
        }
    }

    /// A record is created unread, as there seldom is one. If there is, it is read for the rule.
    async fn record_denial(&mut self, verdict: &Verdict) -> Result<Written, Failure> {
        let Some(record @ (name, _)) = &verdict.denial_record else { return Ok(Written::Done) };
        self.locks.clear();
        let lookup = Lookup::Reservation(name.clone());
        let absent = || Answer::Reservation(Reservation::default());
        self.answers.entry(lookup.clone()).or_insert_with(absent);
        match self.reserve(std::slice::from_ref(record)).await {
            Ok(Written::Conflict) => {
                let read = timeout_at(self.deadline, self.fetch(vec![lookup])).await;
                Ok(read.map_or(Written::Done, |()| Written::Conflict))
            }
            // The next denial will be recorded instead. Only a refusal would keep that from happening.
            Err(Failure::TimedOut) => Ok(Written::Done),
            other => other,
        }
    }

    async fn reserve(&mut self, reservations: &[(String, String)]) -> Result<Written, Failure> {
        for (name, content) in reservations {
            let began = Instant::now();
            // A write that fails or is given up may have been stored all the same.
            self.pass_on(name, None, began);
            let Some(Answer::Reservation(read)) =
                self.answers.get(&Lookup::Reservation(name.clone()))
            else {
                return Err(Failure::Undecided(format!(
                    "reservation {name} was not read before it was written"
                )));
            };
            let _span = self.span.child("write", "reservation");
            let write = timeout_at(self.deadline, self.cluster.reserve(name, read, content));
            let stored = Box::pin(write).await.map_err(|_| Failure::TimedOut)?;
            match stored.map_err(|error| Failure::Undecided(format!("cannot reserve: {error}")))? {
                Some(stored) => self.pass_on(name, Some(stored), began),
                None => return Ok(Written::Conflict),
            }
        }
        Ok(Written::Done)
    }
}
