//! The catalog, with a compiler for which a component is the JSON of its description.

use std::fs;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use kastellan_catalog::{Catalog, CatalogError, digest};
use kastellan_model::host::Host;
use kastellan_model::policy::{Compiler, Description, Fault, Limits, Outcome, Policy};
use serde_json::json;
use tempfile::TempDir;

#[derive(Default)]
struct Counting(AtomicUsize);
struct Described(Description);

#[async_trait]
impl Compiler for Counting {
    async fn compile(&self, component: Arc<[u8]>) -> Result<Arc<dyn Policy>, String> {
        self.0.fetch_add(1, Ordering::SeqCst);
        let component = if component.starts_with(b"\0asm") { version("built-in") } else { component };
        Ok(Arc::new(Described(serde_json::from_slice(&component).map_err(|_| "it is \x1b[2Jbroken")?)))
    }
}

#[async_trait]
impl Policy for Described {
    fn description(&self) -> &Description {
        &self.0
    }

    async fn validate(&self, settings: &str, _: Limits) -> Result<Result<(), String>, Fault> {
        Ok(if settings.contains("veto") { Err("plan: vetoed".into()) } else { Ok(()) })
    }

    async fn step(&self, _: Arc<dyn Host>, _: Option<&[u8]>, _: Limits) -> Result<Outcome, Fault> {
        Err(Fault::Abandoned)
    }
}

fn version(version: &str) -> Arc<[u8]> {
    json!({"name": "tidy", "version": version, "files": ["plan"]}).to_string().into_bytes().into()
}

fn catalog() -> (Catalog, TempDir, Arc<Counting>) {
    let (dir, compiler) = (TempDir::new().unwrap(), Arc::new(Counting::default()));
    (Catalog::new(compiler.clone(), Some(dir.path().to_owned())), dir, compiler)
}

#[test]
fn the_committed_components_are_built_from_todays_sources() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/build-policies");
    let output = Command::new(script).arg("--check").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[tokio::test]
async fn a_file_is_picked_up_replaced_quarantined_and_forgotten() {
    let (catalog, dir, compiler) = catalog();
    let file = dir.path().join("tidy.wasm");
    fs::write(&file, version("1")).unwrap();
    let (first, same) = tokio::join!(catalog.get("tidy"), catalog.get("tidy"));
    assert_eq!(first.as_ref().unwrap().digest, same.unwrap().digest);
    assert_eq!(compiler.0.load(Ordering::SeqCst), 1);
    assert!(catalog.get("tidi").await.unwrap_err().to_string().ends_with("did you mean tidy?"));

    fs::write(&file, version("22")).unwrap();
    assert_eq!(catalog.get("tidy").await.unwrap().digest, digest(&version("22")));
    assert!(catalog.cached(&first.unwrap().digest).is_some());

    fs::write(&file, "junk").unwrap();
    let reason = r"it is \u001b[2Jbroken".to_owned();
    assert_eq!(
        catalog.get("tidy").await.unwrap_err(),
        CatalogError::Quarantined { name: "tidy".into(), reason }
    );
    fs::write(dir.path().join("bad name.wasm"), version("1")).unwrap();
    let broken = catalog.list().await.into_iter().filter(|it| it.quarantined.is_some());
    assert_eq!(broken.map(|it| it.name).collect::<Vec<_>>(), ["bad name", "tidy"]);

    fs::remove_file(&file).unwrap();
    assert!(matches!(catalog.get("tidy").await, Err(CatalogError::NotFound(_))));
}

#[tokio::test]
async fn a_refused_upload_changes_nothing() {
    let (catalog, dir, compiler) = catalog();
    catalog.put("mine", version("1")).await.unwrap();
    assert!(matches!(catalog.put("mine", (*b"junk").into()).await, Err(CatalogError::BadComponent(_))));
    for name in ["../out", ".hidden", "", "a/b"] {
        assert!(matches!(catalog.put(name, version("2")).await, Err(CatalogError::BadName(_))), "{name}");
    }
    assert_eq!(catalog.get("mine").await.unwrap().digest, digest(&version("1")));
    assert_eq!(compiler.0.load(Ordering::SeqCst), 2);

    catalog.delete("mine").await.unwrap();
    assert!(matches!(catalog.delete("mine").await, Err(CatalogError::NotFound(_))));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_built_in_policy_can_be_neither_replaced_nor_imitated() {
    let (catalog, dir, _) = catalog();
    fs::write(dir.path().join("migrate.wasm"), version("1")).unwrap();
    let migrate = catalog.get("migrate").await.unwrap();
    assert!(migrate.builtin);
    assert!(matches!(catalog.put("migrate", version("1")).await, Err(CatalogError::Conflict(_))));
    catalog.put("copy", migrate.component.clone()).await.unwrap();
    assert!(!catalog.get("copy").await.unwrap().builtin);
    assert!(catalog.cached(&migrate.digest).unwrap().builtin);
}

#[tokio::test]
async fn a_file_setting_is_read_only_for_a_caller_with_a_folder() {
    let (catalog, dir, _) = catalog();
    fs::write(dir.path().join("plan.json"), "\u{feff}{}").unwrap();
    fs::write(dir.path().join("bad.json"), "veto").unwrap();
    let entry = catalog.load(version("1")).await.unwrap();
    let check = async |plan: &str, base| {
        let settings = json!({"plan": plan}).as_object().unwrap().clone();
        entry.check_settings(settings, base, Limits::default()).await.map(|it| it["plan"].clone())
    };
    assert_eq!(check("plan.json", Some(dir.path())).await, Ok(json!("{}")));
    assert_eq!(check("plan.json", None).await, Ok(json!("plan.json")));
    assert_eq!(check(" {}", Some(dir.path())).await, Ok(json!(" {}")));
    assert_eq!(
        check("bad.json", Some(dir.path())).await,
        Err(CatalogError::BadSettings("plan: vetoed".into()))
    );
    assert!(
        check("gone.json", Some(dir.path())).await.unwrap_err().to_string().starts_with("plan: cannot read")
    );
}
