//! `kastellan snapshot`: a cluster as JSON, one partition a line.

use crate::exit::Exit;
use crate::output;
use crate::session::Session;
use crate::target::Target;

pub async fn run(target: &Target) -> anyhow::Result<Exit> {
    let session = match Session::server(target).await? {
        Some(session) => session,
        None => Session::on_copy(target, target.catalog(&target.load_config()?)).await?,
    };
    let snapshot = session.download(&format!("{}/snapshot", session.cluster_path().await?)).await?;
    let text = output::clean(std::str::from_utf8(&snapshot)?);
    output::write(|out| out.write_all(text.as_bytes()))?;
    Ok(Exit::Success)
}
