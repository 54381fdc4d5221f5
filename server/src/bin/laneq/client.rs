//! A client of the admin API, for a server or for a broker in this process, so that each command is
//! written once.

use std::path::Path;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use http_body_util::{BodyExt, Full};
use hyper::header::CONTENT_TYPE;
use hyper::{Request, StatusCode};
use laneq::Broker;
use laneq_server::Admin;
use laneq_server::api::{self, Operation, Refusal};
use tower_service::Service;

use crate::exit::{self, Exit};
use crate::remote::Remote;

pub(crate) struct Client {
    transport: Transport,
    /// Where the queues are, for messages, such as `in "/data"`.
    pub(crate) place: String,
    /// The flags that chose the target, to repeat in suggested commands.
    pub(crate) flags: Vec<String>,
}

enum Transport {
    Remote(Remote),
    Local(Admin, Broker),
}

impl Client {
    pub(crate) fn remote(remote: Remote, place: String, flags: Vec<String>) -> Self {
        Self { transport: Transport::Remote(remote), place, flags }
    }

    pub(crate) fn local(broker: Broker, place: String, flags: Vec<String>) -> Self {
        Self {
            transport: Transport::Local(Admin::new(broker.clone()).allow_anonymous(), broker),
            place,
            flags,
        }
    }

    pub(crate) async fn call<T: Operation>(&self, operation: T) -> Result<T::Reply> {
        let reply = self.call_by_name(T::NAME, serde_json::to_vec(&operation)?).await?;
        serde_json::from_slice(&reply).with_context(|| not_laneq(StatusCode::OK))
    }

    /// The future is boxed so that it is not compiled into every operation.
    fn call_by_name(&self, name: &'static str, body: Vec<u8>) -> LocalBoxFuture<'_, Result<Bytes>> {
        Box::pin(async move {
            let (status, reply) = self.post(name, body).await?;
            if status == StatusCode::OK {
                return Ok(reply);
            }
            Err(match serde_json::from_slice(&reply) {
                Ok(Refusal { error }) => exit::refused(error),
                Err(_) if matches!(status.as_u16(), 401 | 403) => {
                    Exit::Denied.because(not_laneq(status))
                }
                Err(_) => Exit::Failed.because(not_laneq(status)),
            })
        })
    }

    async fn post(&self, name: &str, body: Vec<u8>) -> Result<(StatusCode, Bytes)> {
        let request = Request::post(format!("{}{name}", api::PREFIX));
        let request = request.header(CONTENT_TYPE, "application/json").body(body)?;
        match &self.transport {
            Transport::Remote(remote) => {
                remote.exchange(request, api::READ_ONLY.contains(&name)).await
            }
            Transport::Local(admin, _) => {
                let response = admin.clone().call(request.map(Full::<Bytes>::from)).await?;
                Ok((response.status(), response.collect().await?.to_bytes()))
            }
        }
    }

    /// Builds a backup request. A server accepts only a name, but a backup in this process can go
    /// to any path.
    pub(crate) fn backup_to(&mut self, target: &Path) -> Result<api::Backup> {
        let Transport::Local(admin, _) = &mut self.transport else {
            return Ok(api::Backup { name: target.into() });
        };
        let target = std::path::absolute(target)?;
        let (parent, name) =
            target.parent().zip(target.file_name()).context("name a new directory")?;
        *admin = admin.clone().backup_dir(parent);
        Ok(api::Backup { name: name.into() })
    }

    /// Closes a local broker, so that a call in progress ends and reports how far it got. Returns
    /// `false` for a server, whose call goes on.
    pub(crate) async fn interrupt(&self) -> bool {
        let Transport::Local(_, broker) = &self.transport else { return false };
        // The interrupted call reports any failure.
        _ = broker.close().await;
        true
    }

    pub(crate) async fn close(self) -> Result<()> {
        match self.transport {
            // A PostgreSQL broker is not closed, because that would count every queue. Its changes
            // are committed already, and a sync wakes the receivers of other processes.
            Transport::Local(_, broker) if broker.is_shared() => {
                broker.sync().await.map_err(exit::refused)
            }
            Transport::Local(_, broker) => broker.close().await.map(drop).map_err(exit::refused),
            _ => Ok(()),
        }
    }
}

fn not_laneq(status: StatusCode) -> String {
    format!(
        "the answer ({status}) is not one of laneq's admin API; check --server, which must \
         include the path that the router is mounted at"
    )
}
