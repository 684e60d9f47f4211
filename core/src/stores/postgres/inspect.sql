-- The format, the encoding, and whether there are old routines that this session may replace.
SELECT concat_ws(' ', @_format(), current_setting('server_encoding'), (
  SELECT 'outdated' FROM pg_proc
  WHERE oid = to_regprocedure($$@_commit()$$) AND to_regprocedure($$@_within(text)$$) IS NULL
    AND pg_has_role(proowner, 'USAGE') AND has_schema_privilege(pronamespace, 'CREATE')
    AND current_setting('transaction_read_only') = 'off'
))
