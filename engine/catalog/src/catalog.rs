//! Finds policies by name or content, and compiles each once.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use kastellan_input::suggest;
use kastellan_model::policy::{Compiler, LARGE_COMPONENT_BYTES};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::folder::{Folder, Stamp, check_name, check_size, read_component};
use crate::{BUILTINS, CatalogError, Entry, Listing, digest, printable, schema};

/// How many versions stay compiled though no name or run refers to them.
const KEPT_UNNAMED: usize = 8;
/// A failure may have been the machine's and not the file's, so an unchanged file is tried again after this.
const RETRY_BROKEN: Duration = Duration::from_secs(300);
const LISTING_PATIENCE: Duration = Duration::from_millis(100);

pub struct Catalog(Arc<Shared>);

struct Shared {
    compiler: Arc<dyn Compiler>,
    folder: Option<Folder>,
    /// Where uploads go in place of `folder`, whose files come first.
    uploads: OnceLock<Folder>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    inserted: BTreeMap<String, Arc<Entry>>,
    named: HashMap<String, Arc<Slot>>,
    loading: HashMap<String, Weak<Slot>>,
    by_digest: HashMap<String, Weak<Entry>>,
    recent: VecDeque<Arc<Entry>>,
    /// Of the policy folder's files, by name.
    file_digests: HashMap<String, (Stamp, String)>,
}

/// One compilation, which all who ask for it share.
struct Slot {
    stamp: Option<Stamp>,
    made: Instant,
    result: OnceCell<Result<Arc<Entry>, String>>,
}

enum Source {
    Builtin(&'static str, &'static [u8]),
    File(String, PathBuf),
    Content(Arc<[u8]>),
}

impl Slot {
    fn new(stamp: Option<Stamp>, result: Option<Arc<Entry>>) -> Arc<Self> {
        Arc::new(Self { stamp, made: Instant::now(), result: OnceCell::new_with(result.map(Ok)) })
    }

    fn is_current(&self, stamp: Option<Stamp>) -> bool {
        let may_retry = stamp.is_none() || self.made.elapsed() > RETRY_BROKEN;
        self.stamp == stamp && !(may_retry && matches!(self.result.get(), Some(Err(_))))
    }
}

impl Catalog {
    /// Reads and compiles nothing yet.
    pub fn new(compiler: Arc<dyn Compiler>, policy_dir: Option<PathBuf>) -> Self {
        let (uploads, state) = Default::default();
        Self(Arc::new(Shared { compiler, folder: policy_dir.map(Folder), uploads, state }))
    }

    /// For a server whose uploads are in a shared database: this folder holds its copies of them.
    pub fn keep_uploads_in(&self, folder: PathBuf) {
        self.0.uploads.get_or_init(|| Folder(folder));
    }

    fn folders(&self) -> impl Iterator<Item = &Folder> {
        self.0.folder.iter().chain(self.0.uploads.get())
    }

    fn file(&self, name: &str) -> Option<(PathBuf, Stamp)> {
        self.folders().find_map(|folder| Some((folder.path(name), folder.stamp(name)?)))
    }

    /// The current version. The policy folder is looked at on every call, so a new file needs no restart.
    pub async fn get(&self, name: &str) -> Result<Arc<Entry>, CatalogError> {
        if let Some(entry) = self.0.state.lock().inserted.get(name) {
            return Ok(entry.clone());
        }
        let (source, stamp) = if let Some((name, component)) = builtin(name) {
            (Source::Builtin(name, component), None)
        } else if let Some((path, stamp)) = check_name(name).ok().and_then(|()| self.file(name)) {
            (Source::File(name.to_owned(), path), Some(stamp))
        } else {
            self.0.state.lock().named.remove(name);
            return Err(self.not_found(name));
        };
        let slot = {
            let mut state = self.0.state.lock();
            let slot = state.named.entry(name.to_owned()).or_insert_with(|| Slot::new(stamp, None));
            if !slot.is_current(stamp) {
                *slot = Slot::new(stamp, None);
            }
            slot.clone()
        };
        self.fill(slot, source)
            .await
            .map_err(|reason| CatalogError::Quarantined { name: name.to_owned(), reason })
    }

    /// A policy by its content, which is not listed: a file from the command line, or the version that a run pins.
    pub async fn load(&self, component: Arc<[u8]>) -> Result<Arc<Entry>, CatalogError> {
        check_size(&component).map_err(CatalogError::BadComponent)?;
        if let Some((name, _)) = BUILTINS.iter().find(|(_, builtin)| **builtin == *component) {
            return self.get(name).await;
        }
        let hashed = component.clone();
        let digest = blocking(move || digest(&hashed)).await.map_err(CatalogError::Io)?;
        if let Some(entry) = self.cached(&digest) {
            return Ok(entry);
        }
        let slot = {
            let mut state = self.0.state.lock();
            state.loading.retain(|_, slot| slot.strong_count() > 0);
            let slot =
                state.loading.get(&digest).and_then(Weak::upgrade).unwrap_or_else(|| Slot::new(None, None));
            state.loading.insert(digest, Arc::downgrade(&slot));
            slot
        };
        self.fill(slot, Source::Content(component)).await.map_err(CatalogError::BadComponent)
    }

    /// The version with this digest, if it is compiled already.
    pub fn cached(&self, digest: &str) -> Option<Arc<Entry>> {
        self.0.cached(digest)
    }

    /// The digest that each name has now. It compiles nothing.
    pub async fn digests(&self) -> BTreeMap<String, String> {
        let mut digests = BTreeMap::new();
        let mut current = HashMap::new();
        for name in self.files() {
            let Some((path, stamp)) = self.file(&name) else { continue };
            let known = self.0.state.lock().file_digests.get(&name).filter(|it| it.0 == stamp).cloned();
            let digest = match known {
                Some((_, digest)) => Ok(digest),
                None => blocking(move || read_component(&path).map(|it| digest(&it))).await.flatten(),
            };
            // A file that cannot be read cannot be run either.
            let Ok(digest) = digest else { continue };
            digests.insert(name.clone(), digest.clone());
            current.insert(name, (stamp, digest));
        }
        digests.extend(crate::builtins().iter().map(|it| (it.name.to_owned(), it.digest.clone())));
        let mut state = self.0.state.lock();
        state.file_digests = current;
        digests.extend(state.inserted.iter().map(|(name, entry)| (name.clone(), entry.digest.clone())));
        digests
    }

    /// Adds a policy that is not a component, in place of any other of its name. For tests.
    pub fn insert(&self, entry: Entry) {
        let entry = Arc::new(entry);
        let mut state = self.0.state.lock();
        state.remember(&entry);
        state.inserted.insert(entry.name.clone(), entry);
    }

    /// Every policy by name, broken files included. It compiles those that have yet to be, but waits only a
    /// moment for one that brings an interpreter.
    pub async fn list(&self) -> Vec<Listing> {
        let broken = |name: &str, reason| Listing {
            name: printable(name),
            quarantined: Some(reason),
            ..Listing::default()
        };
        let files = self.files();
        let mut listings = Vec::new();
        for name in self.names(&files) {
            let stamp = self.file(&name).map(|(_, stamp)| stamp);
            let is_large =
                builtin(&name).is_none() && stamp.is_some_and(|it| it.bytes > LARGE_COMPONENT_BYTES as u64);
            let patience = if is_large { LISTING_PATIENCE } else { Duration::MAX };
            let Ok(entry) = tokio::time::timeout(patience, self.get(&name)).await else {
                listings.push(Listing { name, compiling: true, ..Listing::default() });
                continue;
            };
            match (entry, check_name(&name)) {
                (Ok(entry), _) => listings.push(entry.listing()),
                (Err(CatalogError::Quarantined { reason, .. }), _) => listings.push(broken(&name, reason)),
                (Err(_), Err(bad_name)) => listings.push(broken(&name, bad_name.to_string())),
                // It was deleted a moment ago.
                (Err(_), Ok(())) => {}
            }
            if builtin(&name).is_some() && files.contains(&name) {
                let file = format!("{name}.wasm");
                listings.push(broken(&file, "a built-in policy has this name; rename the file".to_owned()));
            }
        }
        listings
    }

    /// Compiles the policy folder's new and changed files ahead of their first run, and forgets deleted ones.
    pub async fn rescan(&self) {
        let files = self.files();
        self.0.state.lock().named.retain(|name, slot| slot.stamp.is_none() || files.contains(name));
        for name in files.iter().filter(|name| builtin(name).is_none()) {
            // A broken file is logged where it is compiled.
            let _ = self.get(name).await;
        }
    }

    /// Stores a policy in the policy folder, once it has compiled and started. Otherwise the old version stays.
    pub async fn put(&self, name: &str, component: Arc<[u8]>) -> Result<Arc<Entry>, CatalogError> {
        let folder = self.folder_for(name)?.clone();
        let entry = renamed(self.load(component).await?.as_ref(), name);
        let (shared, stored) = (self.0.clone(), entry.clone());
        let write = blocking(move || {
            let failed = |error| format!("cannot write {}: {error}", folder.path(&stored.name).display());
            folder.write(&stored.name, &stored.component).map_err(failed)?;
            // Whichever of two racing uploads wrote last, the next `get` reads the file and finds it compiled.
            let mut state = shared.state.lock();
            state.named.remove(&stored.name);
            state.remember(&stored);
            Ok(())
        });
        write.await.flatten().map_err(CatalogError::Io)?;
        Ok(entry)
    }

    /// Removes a policy's file. Runs in progress keep their version.
    pub async fn delete(&self, name: &str) -> Result<(), CatalogError> {
        let path = self.folder_for(name)?.path(name);
        match tokio::fs::remove_file(&path).await {
            Ok(()) => {
                self.0.state.lock().named.remove(name);
                Ok(())
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(self.not_found(name)),
            Err(error) => Err(CatalogError::Io(format!("cannot remove {}: {error}", path.display()))),
        }
    }

    /// Compiles in a task of its own, so that a caller who gives up wastes none of the work.
    async fn fill(&self, slot: Arc<Slot>, source: Source) -> Result<Arc<Entry>, String> {
        if let Some(result) = slot.result.get() {
            return result.clone();
        }
        let shared = self.0.clone();
        let task = tokio::spawn(async move { slot.result.get_or_init(|| shared.read(source)).await.clone() });
        task.await.map_err(|error| format!("loading it failed: {error}"))?
    }

    /// Whether a policy of this name may be uploaded, or deleted.
    pub fn check_upload(&self, name: &str) -> Result<(), CatalogError> {
        self.folder_for(name).map(drop)
    }

    fn folder_for(&self, name: &str) -> Result<&Folder, CatalogError> {
        check_name(name)?;
        if builtin(name).is_some() {
            return Err(CatalogError::Conflict(format!(
                "{name} is a built-in policy, which cannot be changed"
            )));
        }
        match (self.0.uploads.get(), &self.0.folder) {
            (Some(_), Some(folder)) if folder.stamp(name).is_some() => Err(CatalogError::Conflict(format!(
                "{name} is a file in this server's policy_dir, which comes before an upload; change or remove {}",
                folder.path(name).display()
            ))),
            (Some(folder), _) | (None, Some(folder)) => Ok(folder),
            _ => Err(CatalogError::Conflict(
                "there is no policy folder; set policy_dir in the config".to_owned(),
            )),
        }
    }

    fn files(&self) -> Vec<String> {
        Vec::from_iter(self.folders().flat_map(Folder::names).collect::<BTreeSet<_>>())
    }

    fn names(&self, files: &[String]) -> BTreeSet<String> {
        let mut names: BTreeSet<_> = self.0.state.lock().inserted.keys().cloned().collect();
        names.extend(BUILTINS.iter().map(|&(name, _)| name.to_owned()).chain(files.iter().cloned()));
        names
    }

    fn not_found(&self, name: &str) -> CatalogError {
        let names = self.names(&self.files());
        let known: Vec<_> =
            names.iter().map(String::as_str).filter(|name| check_name(name).is_ok()).collect();
        let hint = match suggest(name, known.iter().copied()) {
            Some(closest) => format!("did you mean {closest}?"),
            None => format!("the policies are {}", known.join(", ")),
        };
        let name: String = name.chars().take(200).collect();
        CatalogError::NotFound(format!("there is no policy {name:?}; {hint}"))
    }
}

impl Shared {
    async fn read(&self, source: Source) -> Result<Arc<Entry>, String> {
        let entry = match source {
            Source::Builtin(name, component) => self.compile(Some(name), true, component.into()).await,
            Source::Content(component) => self.compile(None, false, component).await,
            Source::File(name, path) => {
                let entry = async {
                    self.compile(Some(&name), false, blocking(move || read_component(&path)).await??).await
                };
                entry
                    .await
                    .inspect_err(|reason| tracing::warn!(policy = name, "policy quarantined: {reason}"))
            }
        }?;
        self.state.lock().remember(&entry);
        Ok(entry)
    }

    async fn compile(
        &self,
        name: Option<&str>,
        builtin: bool,
        component: Arc<[u8]>,
    ) -> Result<Arc<Entry>, String> {
        let hashed = component.clone();
        let digest = blocking(move || digest(&hashed)).await?;
        let (component, policy) = match self.cached(&digest) {
            Some(known) => (known.component.clone(), known.policy.clone()),
            None => (component.clone(), self.compiler.compile(component).await.map_err(|it| printable(&it))?),
        };
        let described = policy.description().name.clone();
        check_name(&described).map_err(|error| format!("its description is not valid: {error}"))?;
        if !builtin {
            let policy = policy.clone();
            let verdict =
                blocking(move || policy.description().settings.as_ref().map_or(Ok(()), schema::accept));
            verdict
                .await?
                .map_err(|cause| printable(&format!("its settings' schema is not valid: {cause}")))?;
        }
        Ok(Arc::new(Entry {
            name: name.map_or(described, str::to_owned),
            digest,
            builtin,
            component,
            policy,
        }))
    }

    fn cached(&self, digest: &str) -> Option<Arc<Entry>> {
        self.state.lock().by_digest.get(digest)?.upgrade()
    }
}

impl State {
    fn remember(&mut self, entry: &Arc<Entry>) {
        self.by_digest.retain(|_, known| known.strong_count() > 0);
        // A copy of a built-in policy under another name does not take its place.
        let known = self.by_digest.get(&entry.digest).and_then(Weak::upgrade);
        if entry.builtin || !known.is_some_and(|known| known.builtin) {
            self.by_digest.insert(entry.digest.clone(), Arc::downgrade(entry));
        }
        if !entry.builtin {
            self.recent.retain(|known| known.digest != entry.digest);
            self.recent.push_front(entry.clone());
            self.recent.truncate(KEPT_UNNAMED);
        }
    }
}

fn builtin(name: &str) -> Option<(&'static str, &'static [u8])> {
    BUILTINS.iter().copied().find(|&(builtin, _)| builtin == name)
}

fn renamed(entry: &Entry, name: &str) -> Arc<Entry> {
    let (digest, component, policy) = (entry.digest.clone(), entry.component.clone(), entry.policy.clone());
    Arc::new(Entry { name: name.to_owned(), digest, builtin: false, component, policy })
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| format!("a background task failed: {error}"))
}
