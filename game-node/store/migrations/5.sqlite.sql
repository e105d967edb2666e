-- The letter that is sent if a saved call fails, and its address. All three are NULL if there is none.
ALTER TABLE outrigger_timers ADD COLUMN refund_store BLOB;
ALTER TABLE outrigger_timers ADD COLUMN refund_key BLOB;
ALTER TABLE outrigger_timers ADD COLUMN refund BLOB;
