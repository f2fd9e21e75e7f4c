//! Shares one consumer's window between a queue's parts, so that it never holds more than it has asked for.
//!
//! Credit rests with the part that last had a use for it. Another part says when it has something, and is then lent
//! what is free, or what can be recalled.

use super::legs::Engine;

/// While several parts have a backlog, the near one has all turns but one in so many. So no part is left to wait.
const TURNS: u32 = 8;

pub(super) struct Lending {
    free: u32,
    /// By engine.
    loans: Vec<Loan>,
    near: Engine,
    last: Engine,
    /// The last of the others to have had a turn.
    last_far: Engine,
    turn: u32,
}

#[derive(Clone, Copy, Default)]
struct Loan {
    /// Granted, and not yet seen to be used.
    credit: u32,
    /// Nothing is granted until the drain is over, which is what keeps the count exact.
    is_recalled: bool,
    is_wanted: bool,
}

impl Lending {
    pub(super) fn new(window: u32, further: Engine, near: Engine) -> Self {
        let loans = vec![Loan::default(); usize::from(further) + 1];
        Self { free: window, loans, near, last: near, last_far: near, turn: 0 }
    }

    fn loan(&mut self, engine: Engine) -> &mut Loan {
        &mut self.loans[usize::from(engine)]
    }

    pub(super) fn delivered(&mut self, engine: Engine) {
        let loan = self.loan(engine);
        loan.credit = loan.credit.saturating_sub(1);
    }

    pub(super) fn settled(&mut self) {
        self.free += 1;
    }

    pub(super) fn starved(&mut self, engine: Engine) {
        self.loan(engine).is_wanted = true;
    }

    pub(super) fn drained(&mut self, engine: Engine) {
        let loan = self.loan(engine);
        loan.is_recalled = false;
        self.free += std::mem::take(&mut loan.credit);
    }

    /// Calls `grant` with an engine, the credit for it, and whether it is to drain.
    pub(super) fn lend(&mut self, mut grant: impl FnMut(Engine, u32, bool)) {
        if self.free > 0
            && let Some(engine) = self.choose()
        {
            let credit = std::mem::take(&mut self.free);
            let loan = self.loan(engine);
            (loan.credit, loan.is_wanted) = (loan.credit + credit, false);
            self.last = engine;
            grant(engine, credit, false);
        }
        if self.loans.iter().any(|loan| loan.is_wanted) {
            for (engine, loan) in (0..).zip(&mut self.loans).filter(|(_, loan)| loan.credit > 0 && !loan.is_recalled) {
                loan.is_recalled = true;
                grant(engine, 0, true);
            }
        }
    }

    fn choose(&mut self) -> Option<Engine> {
        let count = self.loans.len() as Engine;
        let asks = |engine: &Engine| {
            let loan = self.loans[usize::from(*engine)];
            loan.is_wanted && !loan.is_recalled
        };
        let others = (1..=count).map(|step| (self.last_far + step) % count).filter(|engine| *engine != self.near);
        let (near, far) = (Some(self.near).filter(asks), others.into_iter().find(asks));
        self.turn = (self.turn + u32::from(near.is_some() && far.is_some())) % TURNS;
        if let Some(far) = far.filter(|_| near.is_none() || self.turn == 0) {
            self.last_far = far;
            return Some(far);
        }
        near.or(Some(self.last).filter(|last| !self.loans[usize::from(*last)].is_recalled))
    }
}
