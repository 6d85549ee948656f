"""What a browser shows and takes beside the page: pickers, dialogs, bars and notes."""
