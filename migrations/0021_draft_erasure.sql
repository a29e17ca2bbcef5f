-- A draft outlasts its chat, but what was said in that chat does not.
CREATE TRIGGER session_drafts_emptied BEFORE DELETE ON sessions BEGIN
    UPDATE drafts SET sealed_request = '', sealed_summary = NULL WHERE session_id = old.id;
END;
