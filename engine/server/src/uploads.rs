//! Uploaded policies in a shared database. Each server keeps copies in a folder, which its catalog reads.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Context;
use kastellan_catalog::{PolicyFolder, check_name, digest, read_component};
use kastellan_records::{Key, Store, Write};

use crate::bad_input;

/// They are kept as the values of two jobs, by the policy's name. No job has a name like these.
const DIGESTS: &str = "**policies";
const COMPONENTS: &str = "**policy-components";

/// With no component, those that delete it.
pub(crate) fn writes(name: &str, component: Option<&std::sync::Arc<[u8]>>) -> Vec<Write> {
    let key = |owner: &str| Key::Job(owner.to_owned(), name.to_owned());
    vec![
        Write::Value(key(DIGESTS), component.map(|it| digest(it).into_bytes().into())),
        Write::Value(key(COMPONENTS), component.cloned()),
    ]
}

/// Those that upload each file of a policy folder.
pub(crate) fn writes_of_folder(path: &Path) -> anyhow::Result<Vec<Write>> {
    let (folder, mut all) = (PolicyFolder(path.to_owned()), Vec::new());
    for name in folder.names().into_iter().filter(|name| check_name(name).is_ok()) {
        let file = folder.path(&name);
        let component =
            read_component(&file).map_err(|cause| bad_input(format_args!("{}: {cause}", file.display())))?;
        all.extend(writes(&name, Some(&component)));
    }
    Ok(all)
}

/// For SQLite, which keeps uploads in the policy folder. A file that is there already stays. Gives
/// those that it has written.
pub(crate) async fn move_to_folder(store: &dyn Store, path: Option<&Path>) -> anyhow::Result<Vec<String>> {
    let mut written = Vec::new();
    for (name, component) in store.job_values(COMPONENTS).await? {
        let missing = || {
            bad_input(format_args!(
                "the backup has the uploaded policy {name}; give a config with a policy_dir to write it to"
            ))
        };
        let folder = PolicyFolder(path.ok_or_else(missing)?.to_owned());
        check_name(&name)?;
        if folder.stamp(&name).is_none() {
            folder
                .write(&name, &component)
                .with_context(|| format!("cannot write {}", folder.path(&name).display()))?;
            written.push(folder.path(&name).display().to_string());
        }
        store.commit(writes(&name, None)).await?;
    }
    Ok(written)
}

pub(crate) struct Copies {
    folder: PolicyFolder,
    /// The digests that the store had when the folder was last made to match.
    matched: tokio::sync::Mutex<Option<BTreeMap<String, Vec<u8>>>>,
}

impl Copies {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder: PolicyFolder(folder), matched: Default::default() }
    }

    pub fn path(&self) -> &Path {
        &self.folder.0
    }

    /// For a leader, whose uploads go to the folder too.
    pub async fn forget(&self) {
        self.matched.lock().await.take();
    }

    pub async fn update(&self, store: &dyn Store) -> anyhow::Result<()> {
        let mut matched = self.matched.lock().await;
        let stored: BTreeMap<_, _> = store.job_values(DIGESTS).await?.into_iter().collect();
        if matched.as_ref() == Some(&stored) {
            return Ok(());
        }
        for name in self.folder.names().into_iter().filter(|name| !stored.contains_key(name)) {
            std::fs::remove_file(self.folder.path(&name))?;
        }
        for (name, wanted) in stored.iter().filter(|(name, _)| check_name(name).is_ok()) {
            let path = self.folder.path(name);
            if !read_component(&path).is_ok_and(|own| digest(&own).as_bytes() == wanted)
                && let Some(component) = store.value(&Key::Job(COMPONENTS.to_owned(), name.clone())).await?
            {
                self.folder
                    .write(name, &component)
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
        *matched = Some(stored);
        Ok(())
    }
}
