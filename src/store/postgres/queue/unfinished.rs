//! The calls that this store does not serve yet.

use super::PgQueue;
use crate::error::{Error, Result};
use crate::store::AnyMessage;
use crate::types::id::MessageId;
use crate::types::status::{MessageInfo, MessageQuery};
use crate::types::tenant::{TenantConfig, TenantInfo, TenantQuery};

macro_rules! unfinished {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        impl PgQueue {$(
            pub(crate) async fn $name(&self, $(_: $argument),*) -> Result<$result> {
                Err(Error::impossible("PostgreSQL does not serve this call yet"))
            }
        )*}
    };
}

unfinished! {
    original_of(Option<&str>, &str) -> Option<MessageId>;
    find(&MessageQuery) -> Option<(AnyMessage, MessageInfo)>;
    history_has(MessageId, Option<&str>) -> bool;
    cancel(&MessageQuery) -> bool;
    retry_now(&str) -> bool;
    set_tenant(&str, Option<TenantConfig>) -> ();
    tenant(&str) -> TenantInfo;
    tenants(TenantQuery) -> Vec<TenantInfo>;
}
