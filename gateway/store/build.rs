fn main() {
    // `sqlx::migrate!` embeds the folder, and Cargo would not notice a new file in it.
    println!("cargo:rerun-if-changed=migrations");
    // Nor would it notice a change in the data against which the queries are checked.
    println!("cargo:rerun-if-changed=.sqlx");
}
