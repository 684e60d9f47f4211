# Answers its first batch, and checkpoints "everything" once the second is waiting unread in its input.
read -r _ && echo '{"action":"status","responseFor":"initialize"}'
read -r _ && echo '{"action":"status","responseFor":"processRecords"}'
until read -t 0; do sleep 0.05; done
echo '{"action":"checkpoint"}'
exec sleep 600
