// Why the server would refuse a request, so that a dialog can say so before its button is pressed.
// The server still decides.

const ROLES = ["viewer", "operator", "admin"];

/**
 * Null if nothing is known to stand in the way.
 * @param {Pick<Context, "me" | "cluster">} context
 * @param {{role?: Me["role"], ofJob?: boolean, changesKafka?: boolean}} needs `ofJob` is for what a caller who is
 *   limited to some jobs may do too.
 */
export function whyRefused({ me, cluster }, { role = "operator", ofJob = false, changesKafka = false } = {}) {
  if (me.standby) return "This server is a standby. Use the leader.";
  if (ROLES.indexOf(me.role) < ROLES.indexOf(role)) {
    return `This needs the ${role} role, and ${me.name} has the ${me.role} role.`;
  }
  if (me.jobs && !ofJob) return `${me.name} may only use these jobs: ${me.jobs.join(", ")}.`;
  if (changesKafka && cluster.frozen != null) {
    return `${cluster.name} is frozen (${cluster.frozen}). Unfreeze it first.`;
  }
  return null;
}

/** Null if the caller may give a run outside any job these kinds of grant. @param {Me} me @param {string} cluster @param {string[]} kinds */
export function whyNotGranted(me, cluster, kinds) {
  const here = me.roles.filter(
    ({ role, jobs, clusters }) => role !== "viewer" && !jobs && (!clusters || clusters.includes(cluster)),
  );
  const missing = kinds.filter((kind) => !here.some(({ grants }) => !grants || kind in grants));
  if (missing.length === 0) return null;
  const place = me.authenticated ? "their token or sign-on rule" : "`[api]`";
  return `${me.name} may not grant ${missing.join(", ")} to a run outside a job. Use a job, or add that to the \`grants\` of ${place} in the config.`;
}

/** @param {Me} me @param {RunSummary} run */
export function whyNotApprove(me, run) {
  if (!run.needs_second_person) return null;
  if (!me.authenticated)
    return "It needs a second person, and with no tokens this server cannot tell people apart.";
  return run.requested_by === me.name ? "You asked for this run, so someone else must approve it." : null;
}
