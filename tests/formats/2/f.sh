echo "$i$i"
