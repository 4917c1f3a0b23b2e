fresh_board
# The simulator plays this too.
short_timers
override fabricwarden '[Service]' 'Environment=LD_LIBRARY_PATH=/opt/standin/535'
start_agent
eventually node_is healthy
not grep health_mask /run/fabricwarden/snapshot.json
