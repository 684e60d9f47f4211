#!/usr/bin/env bash
# A command for `leasekit run` that counts until it is told to wind up. See journal.js.
trap 'stopping=1' TERM
note() { printf '%s\t%s\t%s\t%s\t%s\n' "$1" "$WORKER" "$LEASEKIT_KEY" "$LEASEKIT_TOKEN" "$2" >>"$JOURNAL"; }

base=1 count=0
[[ $LEASEKIT_CURSOR =~ ^([0-9]+)(:([0-9]+))?$ ]] && base=${BASH_REMATCH[1]} count=${BASH_REMATCH[3]:-0}
note start "$LEASEKIT_CURSOR"
while [[ ! $stopping ]]; do
  cursor=$base:$((++count))
  note work "$cursor"
  echo "checkpoint $cursor" >&3
  read -r answer <&4 && [[ $answer == ok ]] || exit 1
  note ack "$cursor"
  [[ $stopping ]] || sleep "$PAUSE_SECONDS"
done
note end "$base:$count"
