//! The command that does for real what a dry run has shown.

use kastellan_records::RunState;
use kastellan_runtime::RunSummary;

use crate::output;
use crate::target::Target;

/// Prints it, if this very command asked for these dry runs and they went well.
pub fn offer(target: &Target, runs: &[&RunSummary]) -> anyhow::Result<()> {
    let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    match command(words, target.config.is_some()) {
        Some(command) if runs.iter().all(|run| run.dry_run && run.state == RunState::Succeeded) => {
            output::line(format_args!("\nTo run it for real:\n  {}", output::one_line(&command)))
        }
        _ => Ok(()),
    }
}

/// `None` if the words ask for no dry run.
fn command(mut words: impl Iterator<Item = String>, has_config: bool) -> Option<String> {
    let (mut kept, mut is_dry) = (vec!["kastellan".to_owned()], false);
    while let Some(word) = words.next() {
        match word.split_once('=').map_or(&*word, |(flag, _)| flag) {
            "--dry-run" => is_dry = true,
            "--verbose" => {}
            "--snapshot" => {
                if word == "--snapshot" {
                    words.next();
                }
                // With a config, the snapshot stood in for that config's cluster.
                kept.extend((!has_config).then(|| "--bootstrap-server HOST:PORT".to_owned()));
                is_dry = true;
            }
            _ => kept.push(output::quoted(&word)),
        }
    }
    is_dry.then(|| kept.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_real_command_is_the_same_less_what_made_it_dry() {
        let real = |line: &str, has_config| command(line.split('|').map(str::to_owned), has_config);
        assert_eq!(
            real("run|x|--dry-run|--set|topics=a.*|--window|Mon 02:00-03:00|--verbose", false).unwrap(),
            "kastellan run x --set 'topics=a.*' --window 'Mon 02:00-03:00'"
        );
        assert_eq!(
            real("--snapshot|a.json|run|x", false).unwrap(),
            "kastellan --bootstrap-server HOST:PORT run x"
        );
        assert_eq!(real("run|x|--snapshot=a.json|--config|c", true).unwrap(), "kastellan run x --config c");
        assert_eq!(real("runs|show|4|--follow", true), None);
    }
}
