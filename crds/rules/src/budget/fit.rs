//! What becomes of a call, given how its Budgets stand.

use super::{Amount, Ceiling, Limit, Standing};

/// An answer shorter than this is no use, unless that is what was asked for.
const LEAST_OUTPUT: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Patience {
    /// It would rather wait for calls in progress than get a lower output cap.
    Waits,
    Spent,
}

#[derive(Debug, PartialEq)]
pub enum Fit<'a> {
    /// It fits with this output cap.
    Go(u32),
    /// Calls in progress under this Budget may leave room.
    Wait(&'a Limit),
    /// It will not fit these Budgets, each with the limits that are too low, whatever settles.
    Refuse(Vec<(&'a Limit, Ceiling)>),
}

/// `worst` is the call's worst case by output cap, and never falls as the cap rises. The protocol
/// allows no cap under `least`.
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
        Some((
            *limit,
            limit
                .in_force(standing)
                .passed_by(standing.spent + smallest)?,
        ))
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
                .passed_by(s.spent + s.held + amount)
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
