//! The error of a send.

use std::error::Error as StdError;
use std::fmt;

use super::Error;
use crate::rare::Rare;

/// A refused send. It hands the message back.
///
/// `?` turns it into an [`Error`], which drops the message.
pub struct SendError<M>(Rare<(Error, M)>);

/// The box is `Rare` only for its destructor, which runs for each result of a batch.
const TAKEN: &str = "only `into_parts` takes the box";

impl<M> SendError<M> {
    #[cold]
    pub(crate) fn new(error: Error, message: M) -> Self {
        Self(Some((error, message)).into())
    }

    #[cold]
    pub(crate) fn map<N>(self, convert: impl FnOnce(M) -> N) -> SendError<N> {
        let (error, message) = self.into_parts();
        SendError::new(error, convert(message))
    }

    /// Why the send was refused.
    pub fn error(&self) -> &Error {
        &self.0.as_ref().expect(TAKEN).0
    }

    /// The message that was refused.
    pub fn message(&self) -> &M {
        &self.0.as_ref().expect(TAKEN).1
    }

    /// The message, unchanged, to send again.
    pub fn into_message(self) -> M {
        self.into_parts().1
    }

    /// Both the reason and the message.
    pub fn into_parts(mut self) -> (Error, M) {
        *self.0.take().expect(TAKEN)
    }
}

impl<M> fmt::Debug for SendError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendError").field("error", self.error()).finish_non_exhaustive()
    }
}

impl<M> fmt::Display for SendError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error().fmt(f)
    }
}

impl<M> StdError for SendError<M> {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.error().source()
    }
}

impl<M> From<SendError<M>> for Error {
    fn from(refused: SendError<M>) -> Self {
        refused.into_parts().0
    }
}
