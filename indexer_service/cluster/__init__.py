"""Many indexers: replicas ordered by Kafka, and partial indexes."""
