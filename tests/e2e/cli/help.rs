//! `--help` after a policy's or a job's name lists its settings, wherever the policy is.

use kastellan_tests::{Kastellan, repository};

use super::simulated;

#[test]
fn a_policys_help_is_found_in_a_file_in_the_policy_folder_and_on_a_server() {
    let host = simulated(
        "policy_dir = 'policies'
         [jobs.move]
         policy = 'migrate'
         settings = { plan = 'plan.json', throttle.max = '30MB/s' }
         trigger_settings = ['throttle.max']",
    );
    host.write(
        "policies/mine.wasm",
        std::fs::read(repository("policies/dist/fixtures/hostile.wasm")).unwrap(),
    );
    for policy in ["mine", "policies/mine.wasm"] {
        host.run(&["run", policy, "-h"]).success().says("wait_ms").says("--grant throttle");
    }
    host.run(&["run", "migrat", "--help"]).exits(2).says("migrate");
    host.run(&["run", "move", "--help"]).exits(2).says("kastellan jobs run move --help");
    host.run(&["run", "--help"]).success().says("--dry-run").says("--start-at");
    let of_job = host.run(&["jobs", "run", "move", "--help"]).success();
    let of_job = of_job.says("30MB/s").says("throttle.max  (rate").stdout;
    assert!(!of_job.contains("throttle.min") && !host.data_dir().exists(), "{of_job}");

    let (server, laptop) = (host.serve(), Kastellan::new());
    laptop.run(&["run", "mine", "--help"]).exits(2);
    laptop.run(&["run", "mine", "--help", "--server", server.url()]).success().says("wait_ms");
    let served = laptop.run(&["jobs", "run", "move", "--help", "--server", server.url()]).success();
    served.says("30MB/s").says("throttle.max  (rate");
}
