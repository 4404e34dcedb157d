//! The routes. A handler's first comment line is its summary in the OpenAPI document.

mod clusters;
mod findings;
mod follow_up;
mod history;
mod installation;
mod moving;
mod partitions;
mod placement;
mod policies;
mod quorum;
mod samples;
mod server;
mod setup;
mod sign_in;
mod start;
mod steer;

use utoipa_axum::router::OpenApiRouter;

pub(crate) use self::samples::job_capacity;
use crate::Front;

type Routes = OpenApiRouter<Front>;

/// Those that need no token.
pub(crate) fn public() -> Routes {
    server::public().merge(sign_in::public())
}

pub(crate) fn guarded() -> Routes {
    [
        server::routes,
        start::routes,
        history::routes,
        steer::routes,
        follow_up::routes,
        policies::routes,
        clusters::routes,
        findings::routes,
        partitions::routes,
        samples::routes,
        placement::routes,
        moving::routes,
        quorum::routes,
        setup::routes,
        installation::routes,
    ]
    .into_iter()
    .fold(Routes::new(), |all, routes| all.merge(routes()))
}
