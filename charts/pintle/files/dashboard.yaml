title: Pintle
