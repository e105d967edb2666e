//! A client's guess at its server's time, and the somewhat earlier time that it draws. All are in seconds.

/// How fast the guess falls back while no update confirms it, in case the clocks drift or the route changes.
const DRIFT: f64 = 0.005;
/// How long it takes to forget half of how late an update has been.
const HALF_LIFE: f64 = 10.0;
const MAX_LATENESS: f64 = 0.5;
/// Drawing allows for so many times that, and this much more.
const HEADROOM: f64 = 1.25;
const SPARE: f64 = 0.01;
/// How much faster or slower than real time the drawn time may run, and how far it may be out before it jumps.
const STRETCH: f64 = 0.1;
const MAX_ERROR: f64 = 1.0;

pub struct Clock {
    pub period: f64,
    /// The server's time less the client's, going by the quickest update.
    offset: f64,
    lateness: f64,
    heard_at: Option<f64>,
    /// The client's time when it last drew, and the drawn time less that.
    drawn: Option<(f64, f64)>,
}

impl Clock {
    pub fn new(period: f64) -> Self {
        Self { period, offset: f64::MIN, lateness: 0.0, heard_at: None, drawn: None }
    }

    pub fn hear(&mut self, server_time: f64, now: f64) {
        let (offset, passed) = (server_time - now, now - self.heard_at.replace(now).unwrap_or(now));
        self.offset = offset.max(self.offset - DRIFT * passed);
        let remembered = self.lateness * 0.5_f64.powf(passed / HALF_LIFE);
        self.lateness = remembered.max((self.offset - offset).min(MAX_LATENESS));
    }

    pub fn server_time(&self, now: f64) -> f64 {
        now + self.offset
    }

    /// It is far enough behind for the next update to have come, however late updates have lately been.
    pub fn drawn_time(&mut self, now: f64) -> f64 {
        let wanted = self.offset - self.period - HEADROOM * self.lateness - SPARE;
        let offset = match self.drawn {
            Some((at, offset)) if (wanted - offset).abs() < MAX_ERROR => {
                let most = STRETCH * (now - at).max(0.0);
                offset + (wanted - offset).clamp(-most, most)
            }
            _ => wanted,
        };
        self.drawn = Some((now, offset));
        now + offset
    }
}
