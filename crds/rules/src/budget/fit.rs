//! Decides what becomes of a call, given how its Budgets stand.

use super::{Amount, Ceiling, Limit, Standing};

/// An answer with fewer tokens than this is of no use, unless the caller asked for so few.
const LEAST_OUTPUT: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Patience {
    /// The call would rather wait for calls in progress than get a lower output cap.
    Waits,
    Spent,
}

#[derive(Debug, PartialEq)]
pub enum Fit<'a> {
    /// The call fits with this output cap.
    Go(u32),
    /// The calls in progress under this Budget may leave room when they settle.
    Wait(&'a Limit),
    /// The call will not fit these Budgets, however the others settle. Each comes with the limits
    /// that are too low.
    Refuse(Vec<(&'a Limit, Ceiling)>),
}

/// Decides whether a call fits its Budgets. `worst` gives the call's worst case for an output cap,
/// and never falls as the cap rises. The protocol allows no cap under `least`.
pub fn fit<'a>(
    budgets: &[(&'a Limit, Standing)],
    asked: u32,
    least: u32,
    patience: Patience,
    worst: impl Fn(u32) -> Amount,
) -> Fit<'a> {
    let floor = least.max(LEAST_OUTPUT).min(asked);
    let smallest = worst(floor);
    let too_low = |(limit, standing): &(&'a Limit, Standing)| {
        let exceeded = limit
            .in_force(standing)
            .exceeded_by(standing.spent + smallest)?;
        Some((*limit, exceeded))
    };
    let refusing: Vec<_> = budgets.iter().filter_map(too_low).collect();
    if !refusing.is_empty() {
        return Fit::Refuse(refusing);
    }
    let blocking = |cap: u32| {
        let amount = worst(cap);
        budgets.iter().filter(move |(limit, s)| {
            limit
                .in_force(s)
                .exceeded_by(s.spent + s.held + amount)
                .is_some()
        })
    };
    let worth_waiting_for = if patience == Patience::Waits {
        asked
    } else {
        floor
    };
    if let Some((limit, _)) =
        blocking(worth_waiting_for).find(|(_, standing)| standing.held != Amount::default())
    {
        return Fit::Wait(limit);
    }
    let mut fits = floor;
    let mut too_much = asked + 1;
    while too_much - fits > 1 {
        let middle = fits.midpoint(too_much);
        if blocking(middle).next().is_none() {
            fits = middle
        } else {
            too_much = middle
        }
    }
    Fit::Go(fits)
}
