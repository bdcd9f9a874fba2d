"""Kafka as the log that orders the writes of replicas."""

import aiokafka

from sheaf.pinned_libraries import require_pinned

require_pinned(aiokafka)  # topic.py uses its undocumented connection and protocol classes.
