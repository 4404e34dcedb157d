//! The OpenAPI document, made from the routes.

use std::sync::LazyLock;

use axum::http::header;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use utoipa::OpenApi;

use crate::{Problem, problem, routes};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Kastellan",
        description = "Runs an Apache Kafka cluster's routine operations as policies."
    ),
    components(schemas(Problem))
)]
struct Base;

pub(crate) async fn serve() -> impl IntoResponse {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| document().to_string());
    ([(header::CONTENT_TYPE, "application/json")], DOCUMENT.as_str())
}

/// Adds what the guards give every route: the token, and the problems.
fn document() -> Value {
    let public = routes::public().into_openapi();
    let open_paths: Vec<String> = public.paths.paths.keys().cloned().collect();
    let mut document = json!(Base::openapi().merge_from(public).merge_from(routes::guarded().into_openapi()));
    document["components"]["securitySchemes"] = json!({"token": {
        "type": "http",
        "scheme": "bearer",
        "description": "A token of the config, or a JWT that the single sign-on provider has made for this API",
    }});
    let problem = |description: &str| {
        let schema = json!({"schema": {"$ref": "#/components/schemas/Problem"}});
        json!({"description": description, "content": {problem::MEDIA_TYPE: schema}})
    };
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for operation in item.as_object_mut().into_iter().flat_map(|item| item.values_mut()) {
            operation["responses"]["4XX"] = problem("The request was refused, and nothing was changed");
            operation["responses"]["5XX"] = problem("The cluster or the store failed");
            if !open_paths.contains(path) {
                operation["security"] = json!([{"token": []}]);
            }
        }
    }
    document
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_schema_that_is_named_is_defined() {
        let document = document();
        let text = document.to_string();
        let named = text.split(r##""$ref":"#"##).skip(1).filter_map(|rest| rest.split('"').next());
        let (defined, missing): (Vec<_>, Vec<_>) = named.partition(|name| document.pointer(name).is_some());
        assert!(!defined.is_empty());
        assert_eq!(missing, [""; 0]);
    }

    #[test]
    fn every_part_of_a_path_is_described() {
        for (path, item) in document()["paths"].as_object().unwrap() {
            for (method, operation) in item.as_object().unwrap() {
                let parameters = operation["parameters"].as_array().into_iter().flatten();
                let described = parameters.filter(|parameter| parameter["in"] == "path").count();
                assert_eq!(described, path.matches('{').count(), "{method} {path}");
            }
        }
    }

    #[test]
    fn the_manual_names_every_route() {
        let manual = include_str!("../../../docs/reference/http.md");
        for path in document()["paths"].as_object().unwrap().keys() {
            let short = path.replace("/v1/clusters/{cluster}/", "…/").replace("/v1/runs/{id}/", "…/");
            assert!(manual.contains(&format!("{short}`")), "{path}");
        }
    }
}
