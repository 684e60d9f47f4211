# The twin of java/common/Worker.java, for `leasekit run`.
trap 'stopping=1' TERM
echo "@ start $LEASEKIT_KEY $LEASEKIT_CURSOR"
case $LEASEKIT_CURSOR in
  *[!0-9]*) record=0 ;;
  *) record=$LEASEKIT_CURSOR ;;
esac
while [ -z "$stopping" ]; do
  record=$((record + 1))
  echo "checkpoint $record" >&3
  read -r answer <&4 && [ "$answer" = ok ] || exit 0
  echo "@ saved $LEASEKIT_KEY $record"
  sleep 2 &
  wait $!
done
