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
