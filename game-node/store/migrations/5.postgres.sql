-- The letter that is sent if a saved call fails, and its address. All three are NULL if there is none.
ALTER TABLE outrigger_timers ADD COLUMN refund_store BYTEA;
ALTER TABLE outrigger_timers ADD COLUMN refund_key BYTEA;
ALTER TABLE outrigger_timers ADD COLUMN refund BYTEA;
