//! SQS's errors. Where clients are known to look for words in a message, it has those words.

use std::fmt::Display;

use laneq::{Error, Limit};

use super::text::shorten;

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) code: Code,
    /// The message has only characters that XML can hold.
    pub(crate) message: String,
}

macro_rules! codes {
    ($($code:ident $status:literal $query:expr, $json:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Code {
            $($code,)*
        }

        impl Code {
            pub(crate) fn status(self) -> u16 {
                match self { $(Self::$code => $status,)* }
            }

            /// The code in the Query protocol, which is the one that SDKs report in both.
            pub(crate) fn query_code(self) -> String {
                match self { $(Self::$code => $query.replace('*', stringify!($code)),)* }
            }

            pub(crate) fn json_type(self) -> String {
                match self { $(Self::$code => $json.replace('*', stringify!($code)),)* }
            }
        }
    };
}

const PLAIN: &str = "*";
const PREFIXED: &str = "AWS.SimpleQueueService.*";
const SQS: &str = "com.amazonaws.sqs#*";
const COMMON: &str = "com.amazon.coral.service#*Exception";

codes! {
    InvalidParameterValue 400 PLAIN, COMMON;
    MissingParameter 400 PLAIN, "com.amazon.coral.service#MissingRequiredParameterException";
    QueueDoesNotExist 400 "AWS.SimpleQueueService.NonExistentQueue", SQS;
    QueueNameExists 400 "QueueAlreadyExists", SQS;
    QueueDeletedRecently 400 PREFIXED, SQS;
    EmptyBatchRequest 400 PREFIXED, SQS;
    TooManyEntriesInBatchRequest 400 PREFIXED, SQS;
    BatchEntryIdsNotDistinct 400 PREFIXED, SQS;
    InvalidBatchEntryId 400 PREFIXED, SQS;
    BatchRequestTooLong 400 PREFIXED, SQS;
    UnsupportedOperation 400 PREFIXED, SQS;
    PurgeQueueInProgress 403 PREFIXED, SQS;
    InvalidAttributeName 400 PLAIN, SQS;
    InvalidAttributeValue 400 PLAIN, SQS;
    InvalidMessageContents 400 PLAIN, SQS;
    EmptyValue 400 PLAIN, SQS;
    ReceiptHandleIsInvalid 404 PLAIN, SQS;
    ResourceNotFoundException 404 PLAIN, SQS;
    OverLimit 403 PLAIN, SQS;

    InvalidAction 400 PLAIN, COMMON;
    MissingAction 400 PLAIN, COMMON;
    UnknownOperation 404 PLAIN, COMMON;
    MalformedInput 400 PLAIN, "com.amazon.coral.service#SerializationException";
    RequestTimeout 408 PLAIN, COMMON;
    RequestEntityTooLarge 413 PLAIN, COMMON;
    AccessDenied 403 PLAIN, COMMON;
    MissingAuthenticationToken 403 PLAIN, COMMON;
    IncompleteSignature 400 PLAIN, COMMON;
    InvalidClientTokenId 403 PLAIN, COMMON;
    RequestExpired 400 PLAIN, COMMON;
    SignatureDoesNotMatch 403 PLAIN, COMMON;
    InternalFailure 500 PLAIN, COMMON;
    ServiceUnavailable 503 PLAIN, COMMON;
}

impl Code {
    #[cold]
    pub(crate) fn fault(self, message: impl Display) -> Fault {
        Fault { code: self, message: shorten(&message.to_string()) }
    }

    pub(crate) fn is_senders(self) -> bool {
        self.status() < 500
    }
}

impl Fault {
    pub(crate) fn invalid(parameter: &str, value: impl Display, reason: impl Display) -> Self {
        Code::InvalidParameterValue
            .fault(format!("Value {value} for parameter {parameter} is invalid. Reason: {reason}."))
    }

    pub(crate) fn missing(parameter: &str) -> Self {
        Code::MissingParameter.fault(format!("The request must contain the parameter {parameter}."))
    }

    pub(crate) fn malformed(cause: impl Display) -> Self {
        Code::MalformedInput.fault(format!("The request cannot be read: {cause}."))
    }

    pub(crate) fn no_such_queue() -> Self {
        Code::QueueDoesNotExist.fault("The specified queue does not exist.")
    }

    /// Replaces the code `from` with `to`, and keeps the message.
    pub(crate) fn recode(self, from: Code, to: Code) -> Self {
        Self { code: if self.code == from { to } else { self.code }, ..self }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            // No client sees this for `ConfigChanged`, because its request is then made again.
            Error::QueueNotFound { .. } | Error::QueueDeleted | Error::ConfigChanged => {
                Self::no_such_queue()
            }
            Error::Invalid { field: "receipt", .. } => Code::ReceiptHandleIsInvalid
                .fault("The input is not a valid receipt handle for this queue."),
            Error::Invalid { .. } | Error::WrongKind { .. } => {
                Code::InvalidParameterValue.fault(error)
            }
            Error::Full { limit, max, unit, .. } => {
                let remedy = match limit {
                    Limit::Window => "Wait, or raise the server's --max-window-bytes",
                    Limit::Disk => "Delete messages, or free some space on the server's disk",
                    Limit::TenantBacklog(_) => {
                        "Delete its messages, or raise its limit with `laneq tenant`"
                    }
                    _ => "Delete messages, or raise the server's --max-backlog-bytes",
                };
                Code::OverLimit
                    .fault(format!("Not sent: {limit} is full at {max} {unit}. {remedy}."))
            }
            Error::QueueClosed => Code::UnsupportedOperation.fault(error),
            Error::BrokerClosed => Code::ServiceUnavailable.fault("The server is shutting down."),
            Error::Unavailable { .. } => {
                tracing::warn!(%error, "a request failed");
                Code::ServiceUnavailable.fault("The server cannot reach its database. Try again.")
            }
            // The cause can name a path on the server, so it goes to the log alone.
            _ => {
                tracing::error!(%error, "a request failed");
                Code::InternalFailure.fault(
                    "The request may or may not have taken effect. The server's log has the cause.",
                )
            }
        }
    }
}
