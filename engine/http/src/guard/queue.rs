//! Requests that take much memory wait for their turn. The others, such as a freeze or a cancel, never do.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{ConnectInfo, MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::connections::Connection;
use crate::problem::{Answer, Problem};
use crate::{Api, Caller};

const LONGEST_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone)]
struct Queue {
    what: &'static str,
    at_once: usize,
    turns: Arc<Semaphore>,
}

impl Queue {
    fn new(what: &'static str, at_once: usize) -> Self {
        Self { what, at_once, turns: Arc::new(Semaphore::new(at_once)) }
    }

    async fn turn(&self) -> Answer<OwnedSemaphorePermit> {
        let turn = tokio::time::timeout(LONGEST_WAIT, self.turns.clone().acquire_owned()).await;
        turn.ok().and_then(Result::ok).ok_or_else(|| {
            let (Self { what, at_once, .. }, secs) = (self, LONGEST_WAIT.as_secs());
            let detail =
                format!("the limit is {at_once} {what} at once, and this one has waited {secs} s; try again");
            Problem::new(StatusCode::TOO_MANY_REQUESTS, detail)
        })
    }
}

pub(crate) struct Queues {
    bodies: Queue,
    snapshots: Queue,
    runs: Queue,
}

impl Default for Queues {
    fn default() -> Self {
        Self {
            bodies: Queue::new("requests with a large body", 2),
            snapshots: Queue::new("requests for a snapshot", 2),
            runs: Queue::new("requests for a run's contents", 4),
        }
    }
}

impl Queues {
    fn of_route(&self, route: &str) -> Option<&Queue> {
        match route {
            "/v1/clusters/{cluster}/snapshot"
            | "/v1/clusters/{cluster}/placements"
            | "/v1/clusters/{cluster}/moves" => Some(&self.snapshots),
            "/v1/runs/{id}" | "/v1/runs/{id}/step" | "/v1/runs/{id}/files/{name}" => Some(&self.runs),
            _ => None,
        }
    }
}

/// Taken once a request's body turns out to be large, and kept until the request is answered.
#[derive(Clone)]
pub(crate) struct BodyTurn(Queue, Arc<OnceLock<OwnedSemaphorePermit>>);

impl BodyTurn {
    pub async fn take(&self) -> Answer<()> {
        drop(self.1.set(self.0.turn().await?));
        Ok(())
    }
}

/// An answer that keeps its turn until it has been sent.
struct Unsent {
    bytes: Bytes,
    _turn: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Before every route that is not public, once the caller is known.
pub(crate) async fn take_turns(State(api): State<Api>, mut request: Request, next: Next) -> Answer<Response> {
    let extensions = request.extensions_mut();
    let _busy = extensions.get::<ConnectInfo<Connection>>().map(|connection| connection.busy());
    let queues = api.queues(extensions.get().is_some_and(Caller::is_local));
    let body_turn = BodyTurn(queues.bodies.clone(), Arc::default());
    extensions.insert(body_turn.clone());
    let Some(queue) = extensions.get::<MatchedPath>().and_then(|route| queues.of_route(route.as_str()))
    else {
        return Ok(next.run(request).await);
    };
    let _turn = queue.turn().await?;
    let (head, body) = next.run(request).await.into_parts();
    let bytes = to_bytes(body, usize::MAX).await.map_err(Problem::internal)?;
    Ok(Response::from_parts(head, Body::from(Bytes::from_owner(Unsent { bytes, _turn }))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_routes_that_queue_exist() {
        let (queues, routes) = (Queues::default(), crate::routes::guarded().into_openapi().paths.paths);
        assert_eq!(routes.keys().filter_map(|route| queues.of_route(route)).count(), 6);
    }
}
