use std::fmt;

use crate::{AttributeCode, ErrorCode, Notification};

/// Something wrong with a message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct Fault {
    /// Where the wrong field or attribute starts, from the first byte of the marker.
    pub offset: usize,
    pub attribute: Option<AttributeCode>,
    pub cause: &'static str,
    /// The document and section that says so.
    pub rule: &'static str,
    pub handling: Handling,
}

/// The receiver's answer to a fault (RFC 7606, 2).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Handling {
    /// Go on as if the attribute were absent.
    Discard,
    /// Withdraw the routes that the message announces.
    Withdraw,
    /// Send this and end the session.
    Reset(Notification),
}

impl Fault {
    pub(crate) fn reset(
        offset: usize,
        code: ErrorCode,
        data: &[u8],
        cause: &'static str,
        rule: &'static str,
    ) -> Fault {
        Fault {
            offset,
            attribute: None,
            cause,
            rule,
            handling: Handling::Reset(Notification::with_data(code, data)),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(code) = self.attribute {
            write!(f, "{code}: ")?;
        }
        write!(f, "{} (byte {}; {})", self.cause, self.offset, self.rule)
    }
}

impl fmt::Display for Handling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Handling::Discard => "attribute discard",
            Handling::Withdraw => "treat-as-withdraw",
            Handling::Reset(_) => "session reset",
        })
    }
}
