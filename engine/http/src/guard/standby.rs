//! A standby answers reads from the database, and names the leader for all else.

use axum::extract::{MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;

use crate::problem::{Answer, Problem};
use crate::{Api, Leader, Standby};

/// They are posted, and store nothing.
const READS: [&str; 2] = ["/v1/backup", "/v1/clusters/{cluster}/sample"];

/// Before every route that is not public, once the caller is known.
pub(crate) async fn leave_writes_to_the_leader(
    State(api): State<Api>,
    mut request: Request,
    next: Next,
) -> Answer<Response> {
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    if api.installation().is_leader() || route == "/metrics" {
        return Ok(next.run(request).await);
    }
    let only_reads = request.method().is_safe() || READS.contains(&route);
    let leader = api.installation().catch_up().await?;
    if !only_reads {
        return Err(refusal(leader));
    }
    request.extensions_mut().insert(Standby { leader });
    Ok(next.run(request).await)
}

fn refusal(leader: Option<Leader>) -> Problem {
    let who = match &leader {
        Some(Leader { url: Some(url), .. }) => format!("the leader is at {url}"),
        Some(Leader { host, is_server: true, .. }) => {
            format!("the leader is the server on {host}, which listens only on that machine")
        }
        Some(Leader { host, .. }) => {
            format!("a kastellan command on {host} leads until it ends or a server starts")
        }
        None => "no server leads at this moment, so try again in a few seconds".to_owned(),
    };
    let problem =
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, format!("a standby changes nothing, and {who}"));
    Problem { leader: leader.and_then(|it| it.url), retry: true, ..problem }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_routes_that_only_read_exist() {
        let routes = crate::routes::guarded().into_openapi().paths.paths;
        assert!(super::READS.iter().all(|&route| routes[route].post.is_some()));
    }
}
