"""Whether a log of encrypted messages gives away who talks to whom (COLD; Liu and Li, 14)."""

from quietarm.audit.links.findings import audit_links
from quietarm.audit.links.log import MessageLog
from quietarm.audit.links.traffic import relayed_conversations

__all__ = ["MessageLog", "audit_links", "relayed_conversations"]
