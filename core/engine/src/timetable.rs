//! Works out when a scheduled message is due. Cron expressions are read in UTC.

use std::time::Duration;

use croner::Cron;
use crossdock_message::{Annotations, Schedule, Timestamp};
use crossdock_session::{Error, ErrorKind};

/// Sets the first delivery of a message that has just been sent.
pub(crate) fn begin(schedule: &mut Schedule, now: Timestamp) -> Result<(), Error> {
    if schedule.repeats < 0 && schedule.period.is_zero() {
        return Err(Error::new(
            ErrorKind::InvalidArgument,
            "an endless AMQ_SCHEDULED_REPEAT needs AMQ_SCHEDULED_PERIOD",
        ));
    }
    let start = now.max(schedule.not_before);
    let round = match &schedule.cron {
        None => start,
        Some(cron) => next_cron_time(cron, start).map_err(|problem| {
            Error::new(ErrorKind::InvalidArgument, format!("invalid AMQ_SCHEDULED_CRON {cron:?}: {problem}"))
        })?,
    };
    begin_round(schedule, round);
    Ok(())
}

/// Moves on from a delivery that was made at `now`, and tells whether there is another.
///
/// Repeats that were missed while the broker was down keep their spacing, and missed cron times are skipped.
pub(crate) fn advance(schedule: &mut Schedule, now: Timestamp) -> bool {
    schedule.delivered += 1;
    if schedule.repeats < 0 || schedule.delivered <= schedule.repeats {
        let period = schedule.period.max(Duration::from_millis(1));
        schedule.due = Some(schedule.due + period).filter(|due| *due > now).unwrap_or(now + period);
        return true;
    }
    let round = schedule.cron.as_ref().and_then(|cron| next_cron_time(cron, now).ok());
    round.map(|round| begin_round(schedule, round)).is_some()
}

/// Turns a scheduled message into an ordinary one, whose lifetime starts now.
pub(crate) fn serve(annotations: &mut Annotations, now: Timestamp) -> Option<Box<Schedule>> {
    annotations.received_at = now;
    let extras = annotations.extras_mut();
    let schedule = extras.schedule.take()?;
    let x_delay = if schedule.by_x_delay { schedule.delay.as_millis() } else { 0 };
    extras.served_delay = Some(x_delay.try_into().unwrap_or(i64::MAX));
    Some(schedule)
}

/// As in ActiveMQ, a period stands in for a delay that is not given.
fn begin_round(schedule: &mut Schedule, round: Timestamp) {
    let has_start = !schedule.delay.is_zero() || schedule.not_before >= round;
    schedule.due = round + if has_start { schedule.delay } else { schedule.period };
    schedule.delivered = 0;
}

fn next_cron_time(expression: &str, after: Timestamp) -> Result<Timestamp, String> {
    let cron: Cron = expression.parse().map_err(|error: croner::errors::CronError| error.to_string())?;
    let after = jiff::Timestamp::from_second(after.as_secs().try_into().unwrap_or(i64::MAX));
    let after = after.map_err(|_| "its start is too far off")?.to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let next = cron.find_next_occurrence(&after, false).map_err(|_| "it never comes true")?;
    Ok(Timestamp::from_secs(next.timestamp().as_second().try_into().unwrap_or(0)))
}
