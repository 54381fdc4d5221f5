//! The 23 actions, as one type of request and one of reply.

use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use super::listing::{ListDeadLetterSourceQueues, ListQueues};
use super::move_tasks::{CancelMessageMoveTask, ListMessageMoveTasks, StartMessageMoveTask};
use super::permissions::{AddPermission, RemovePermission};
use super::queues::{
    CreateQueue, DeleteQueue, GetQueueAttributes, GetQueueUrl, PurgeQueue, SetQueueAttributes,
};
use super::receive::ReceiveMessage;
use super::send::{SendMessage, SendMessageBatch};
use super::settle::{
    ChangeMessageVisibility, ChangeMessageVisibilityBatch, DeleteMessage, DeleteMessageBatch,
};
use super::tags::{ListQueueTags, TagQueue, UntagQueue};
use super::{Call, Code, Result, quote};

/// The input of an action, with the field names of SQS's API model. Every field is optional there,
/// so that one that is missing gets SQS's own error.
pub(crate) trait Operation: DeserializeOwned {
    type Reply: Serialize;

    async fn perform(self, call: &Call<'_>) -> Result<Self::Reply>;
}

macro_rules! actions {
    ($($action:ident)*) => {
        pub(crate) enum Request {
            $($action($action),)*
        }

        #[derive(Serialize)]
        #[serde(untagged)]
        pub(crate) enum Reply {
            $($action(<$action as Operation>::Reply),)*
        }

        impl Request {
            pub(crate) fn decode<'de>(action: &str, input: impl Deserializer<'de>) -> Result<Self> {
                match action {
                    $(stringify!($action) => $action::deserialize(input).map(Self::$action),)*
                    _ => return Err(unknown(action)),
                }
                .map_err(super::Fault::malformed)
            }

            pub(crate) fn action(&self) -> &'static str {
                match self {
                    $(Self::$action(_) => stringify!($action),)*
                }
            }

            /// Each action's future is boxed, or every long poll would be as large as the largest.
            /// Its type is erased so that the compiler does not inline all actions into this function.
            async fn perform_once(self, call: &Call<'_>) -> Result<Reply> {
                let action: BoxFuture<'_, Result<Reply>> = match self {
                    $(Self::$action(input) => Box::pin(input.perform(call).map_ok(Reply::$action)),)*
                };
                action.await
            }
        }
    };
}

actions! {
    CreateQueue DeleteQueue GetQueueUrl ListQueues GetQueueAttributes SetQueueAttributes PurgeQueue
    SendMessage SendMessageBatch ReceiveMessage
    DeleteMessage DeleteMessageBatch ChangeMessageVisibility ChangeMessageVisibilityBatch
    ListDeadLetterSourceQueues StartMessageMoveTask ListMessageMoveTasks CancelMessageMoveTask
    TagQueue UntagQueue ListQueueTags AddPermission RemovePermission
}

impl Request {
    /// On a shared broker, a call on messages first goes by what this server knows of the queue. If
    /// that may be why it was refused, which changed nothing, it is made again after a lookup.
    pub(crate) async fn perform(self, call: &Call<'_>) -> Result<Reply> {
        if call.service.broker.is_shared()
            && let Some(first) = self.copy_if_on_messages()
        {
            let is_send = matches!(first, Self::SendMessage(_) | Self::SendMessageBatch(_));
            match first.perform_once(&Call { uses_cache: true, ..*call }).await {
                Err(fault) if fault.code == Code::QueueDoesNotExist => {}
                Err(fault) if is_send && fault.code == Code::InvalidParameterValue => {}
                reply => return reply,
            }
        }
        self.perform_once(call).await
    }

    fn copy_if_on_messages(&self) -> Option<Self> {
        Some(match self {
            Self::SendMessage(input) => Self::SendMessage(input.clone()),
            Self::SendMessageBatch(input) => Self::SendMessageBatch(input.clone()),
            Self::ReceiveMessage(input) if !input.has_attempt_id() => {
                Self::ReceiveMessage(input.clone())
            }
            Self::DeleteMessage(input) => Self::DeleteMessage(input.clone()),
            Self::DeleteMessageBatch(input) => Self::DeleteMessageBatch(input.clone()),
            Self::ChangeMessageVisibility(input) => Self::ChangeMessageVisibility(input.clone()),
            Self::ChangeMessageVisibilityBatch(input) => {
                Self::ChangeMessageVisibilityBatch(input.clone())
            }
            _ => return None,
        })
    }
}

fn unknown(action: &str) -> super::Fault {
    Code::InvalidAction.fault(format!("The action {} is not valid for Amazon SQS.", quote(action)))
}
