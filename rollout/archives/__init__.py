"""Web archives: reading WACZ, WARC and HAR files, finding answers in them, and writing WACZ."""
