import { done, metadata, policy, run, setting } from "kastellan";

export default policy({
  name: "policy-name",
  description: "Finds topics with too few replicas.",
  grants: [],
  settings: {
    min_replicas: setting.integer({
      default: 2,
      minimum: 1,
      description: "The fewest replicas that a partition may have",
    }),
  },

  step(settings) {
    const topics = metadata.topics().filter((topic) => !topic.internal);
    const thin = topics
      .filter((topic) =>
        topic.partitions.some((partition) => partition.replicas.length < settings.min_replicas),
      )
      .map((topic) => topic.name);
    for (const name of thin) {
      const message = `${name} has a partition with fewer than ${settings.min_replicas} replicas`;
      run.finding("too-few-replicas", name, message, { remedy: "Raise its replication factor." });
    }
    console.log(`checked ${topics.length} topics`);
    return done({ thin });
  },
});
