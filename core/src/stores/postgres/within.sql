-- What this server, in its language, says of a COMMIT where none is allowed.
CREATE OR REPLACE FUNCTION @_atomic() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  COMMIT;
EXCEPTION WHEN invalid_transaction_termination THEN
  RETURN SQLERRM;
END
$$;

-- What a library sends in the application's transaction: a link, a fence or a scheduler's letters.
--
-- One statement has only one way to tell that it is in a transaction block: a procedure may not commit there. The COMMIT
-- below always fails, and outside a block it fails in other words, for the handler around it.
CREATE OR REPLACE PROCEDURE @_within(INOUT message text) LANGUAGE plpgsql AS $$
DECLARE
  request jsonb := message::jsonb;
BEGIN
  BEGIN
    COMMIT;
  EXCEPTION WHEN invalid_transaction_termination THEN
    IF SQLERRM <> @_atomic() THEN
      RAISE 'leasekit: this call must be in a transaction' USING ERRCODE = '25P01';
    END IF;
  END;
  message := '';
  IF request ? 'letters' THEN
    PERFORM @_mail(request);
  ELSIF request ? 'progress' THEN
    message := coalesce(@_link(request), '');
  ELSE
    PERFORM @_checkpoint(request);
  END IF;
END
$$;
