use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, Registry, fmt, reload};

use crate::config::{LogFormat, LogLevel, LogSettings};

/// The process's log, on standard error and without colour.
pub(crate) struct Log(reload::Handle<LevelFilter, Registry>);

impl Log {
    pub(crate) fn start(settings: &LogSettings) -> Log {
        let (level, handle) = reload::Layer::new(filter(settings.level));
        // Complaining of a closed standard error, on standard error, would panic.
        let lines = fmt::layer()
            .with_writer(std::io::stderr)
            .log_internal_errors(false)
            .with_ansi(false)
            .with_target(false);
        let lines = match settings.format {
            LogFormat::Text => lines.boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        Registry::default().with(level).with(lines).init();
        Log(handle)
    }

    pub(crate) fn set_level(&self, level: LogLevel) {
        // It fails only once the subscriber is gone, and ours lasts as long as the process.
        let _ = self.0.reload(filter(level));
    }
}

fn filter(level: LogLevel) -> LevelFilter {
    match level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    }
}
